import type { MimeBundle } from "../mime.js";
import type { IndexBox, Items } from "./checkpoint.js";
import type { TensorId } from "./ids.js";

/** This is what native/node/display.cpp exports. Each gives HTML and plain text. */
export interface DisplayAddon {
  displayTensor(id: TensorId): MimeBundle;
  /** Displays a table of one item. */
  displayItem(...item: Items): MimeBundle;
  displayIndex(index: IndexBox): MimeBundle;
  /** Displays something that is gone, such as a disposed tensor. Only `name` is escaped. */
  displayNotice(kind: string, name: string, state: "disposed" | "closed"): MimeBundle;
}
