import type { MimeBundle } from "../mime.js";
import { addon } from "../native/addon.js";
import { type Composite, descriptionOf } from "./composite.js";
import { toItem } from "./items.js";
import { formatDims } from "./shape.js";

export function displayComposite(kind: string, composite: Composite): MimeBundle {
  const description = descriptionOf(composite);
  if (!composite.isDisposed) return addon.displayItem(...toItem(description));
  return addon.displayNotice(kind, (description.dtype || description.layout) + formatDims(composite.shape), "disposed");
}
