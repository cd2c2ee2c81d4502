import type { MimeBundle } from "../mime.js";
import type { IndexBox, Items } from "./checkpoint.js";
import type { TensorId } from "./ids.js";

/** What native/node/display.cpp exports. Each gives HTML and plain text. */
export interface DisplayAddon {
  displayTensor(id: TensorId): MimeBundle;
  /** For a table of one item. */
  displayItem(...item: Items): MimeBundle;
  displayIndex(index: IndexBox): MimeBundle;
  /** For what is gone. Only `name` is escaped. */
  displayNotice(kind: string, name: string, state: "disposed" | "closed"): MimeBundle;
}
