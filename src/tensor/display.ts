import type { MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";
import { type Composite, descriptionOf, type Part } from "./composite.js";
import { toItem } from "./item-table.js";
import { formatDims } from "./shape.js";

export function displayComposite<P extends Part>(
  kind: string,
  composite: Composite<P>,
  idOf: (part: P) => TensorId,
): MimeBundle {
  const description = descriptionOf(composite);
  if (!composite.isDisposed) return addon.displayItem(...toItem(description, idOf));
  return addon.displayNotice(kind, (description.dtype || description.layout) + formatDims(composite.shape), "disposed");
}
