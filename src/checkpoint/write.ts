import { runJob } from "../job.js";
import { addon } from "../native/addon.js";
import { pack } from "../values/msgpack.js";
import { ItemEncoder } from "./encode.js";
import { packSaveOptions, type SaveOptions, toPath } from "./options.js";

/**
 * Saves tensors, with any nesting and plain data around them. The old file stays whole unless this succeeds. The
 * tensors may be disposed as soon as it has been called, but must not be written to until it settles.
 *
 * @example
 * await save("model.safetensors", await model.state_dict());
 * await save("run.mega", { model: weights, step: 100 }, { compress: true });
 */
export async function save(path: string | URL, value: unknown, options: SaveOptions = {}): Promise<void> {
  const target = toPath(path);
  const settings = packSaveOptions(options);
  const encoder = new ItemEncoder();
  try {
    const root = pack(encoder.encode(value, "value"));
    return runJob(() => addon.checkpointSave(target, root, ...encoder.items(), settings), options);
  } finally {
    encoder.finish();
  }
}
