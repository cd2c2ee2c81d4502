import { constants } from "node:buffer";
import { onAbort } from "../abort.js";
import { TensorspanError } from "../errors.js";
import { checkJobOptions, type JobOptions, runJob } from "../job.js";
import { addon } from "../native/addon.js";
import type { SaveArguments, SaveStream } from "../native/checkpoint.js";
import { pack } from "../values/msgpack.js";
import { ItemEncoder } from "./encode.js";
import { packSaveOptions, type SaveOptions } from "./options.js";
import { isStream, openSink, type SaveTarget, type Sink, toTargetPath } from "./targets.js";

/** What messages call a target that has no path. */
const NO_PATH = "the checkpoint";
const CHUNK_SIZE = 1 << 20;
const SLOWEST_REPORT_MS = 64;

/** The job that `start` begins has taken its own references to the tensors by the time that this returns. */
function startSave<T>(value: unknown, options: SaveOptions, start: (...contents: SaveArguments) => T): T {
  const settings = packSaveOptions(options);
  checkJobOptions(options);
  const encoder = new ItemEncoder();
  try {
    const root = pack(encoder.encode(value, "value"));
    return start(root, ...encoder.items(), settings);
  } finally {
    encoder.finish();
  }
}

function openSaveStream(name: string, contents: SaveArguments, signal: AbortSignal | undefined): Promise<SaveStream> {
  return runJob(
    () => addon.saveStreamOpen(name, ...contents),
    { signal },
    (stream) => stream,
  );
}

/** The buffer has its memory to itself, so that its user may keep or transfer it. */
async function readBytes({ box }: SaveStream, size: number, options: JobOptions): Promise<Buffer<ArrayBuffer>> {
  const bytes = Buffer.allocUnsafeSlow(size);
  return runJob(
    () => addon.saveStreamRead(box, bytes),
    options,
    () => bytes,
  );
}

function closeSaveStream({ box }: SaveStream): Promise<void> {
  return runJob(() => addon.saveStreamClose(box), {});
}

/** Reads each chunk while the stream takes the one before. Whatever fails first aborts `stop`. */
async function send(source: SaveStream, sink: Sink, stop: AbortController, { onProgress }: JobOptions): Promise<void> {
  const { signal } = stop;
  const settledOrStopped = (step: Promise<void>): Promise<void> =>
    new Promise((resolve) => {
      const unlisten = onAbort(signal, resolve);
      if (signal.aborted) resolve();
      void step.catch((error: unknown) => stop.abort(error)).then(() => (unlisten(), resolve()));
    });
  const started = performance.now();
  let reportAt = started;
  let writing: Promise<void> | undefined;
  for (let doneBytes = 0; doneBytes < source.size; doneBytes += CHUNK_SIZE) {
    const chunk = await readBytes(source, Math.min(CHUNK_SIZE, source.size - doneBytes), { signal });
    await writing;
    signal.throwIfAborted();
    const now = performance.now();
    if (now >= reportAt) {
      reportAt = now + Math.min(now - started, SLOWEST_REPORT_MS);
      onProgress?.({ doneBytes, totalBytes: source.size });
      signal.throwIfAborted();
    }
    writing = settledOrStopped(sink.write(chunk));
  }
  await writing;
  signal.throwIfAborted();
  let hasEnded = false;
  await settledOrStopped(sink.end().then(() => void (hasEnded = true)));
  if (!hasEnded) throw signal.reason;
}

async function saveToStream(stream: unknown, value: unknown, options: SaveOptions): Promise<void> {
  const stop = new AbortController();
  const sink = openSink(stream, (error) => stop.abort(error));
  let unlisten: (() => void) | undefined;
  let source: SaveStream | undefined;
  try {
    source = await startSave(value, options, (...contents) => {
      const { signal } = options;
      unlisten = signal && onAbort(signal, () => stop.abort(signal.reason));
      return openSaveStream(sink.path ?? NO_PATH, contents, stop.signal);
    });
    await send(source, sink, stop, options);
  } catch (error) {
    sink.fail(error);
    throw error;
  } finally {
    unlisten?.();
    if (source) await closeSaveStream(source);
  }
  options.onProgress?.({ doneBytes: source.size, totalBytes: source.size });
}

/**
 * Saves tensors, with any nesting and plain data around them. The old file stays whole unless this succeeds. A stream
 * gets the bytes that a file would, and is then ended, or is destroyed if the save fails. The tensors may be disposed as
 * soon as this has been called, but must not be written to until it settles.
 *
 * @example
 * await save("model.safetensors", await model.state_dict());
 * await save("run.mega", { model: weights, step: 100 }, { compress: true });
 * await save(response, weights, { format: "pytorch" });
 */
export async function save(target: SaveTarget, value: unknown, options: SaveOptions = {}): Promise<void> {
  if (isStream(target)) return saveToStream(target, value, options);
  const path = toTargetPath(target);
  return startSave(value, options, (...contents) => runJob(() => addon.checkpointSave(path, ...contents), options));
}

/**
 * The bytes that `save` would put in a file, made in memory alone. The format is safetensors unless `format` names
 * another. The tensors may be disposed as soon as this has been called, but must not be written to until it settles.
 *
 * @example
 * await fetch(url, { method: "PUT", body: await serialize(weights, { format: "pytorch" }) });
 */
export async function serialize(value: unknown, options: SaveOptions = {}): Promise<Buffer<ArrayBuffer>> {
  const source = await startSave(value, options, (...contents) => openSaveStream(NO_PATH, contents, options.signal));
  try {
    if (source.size > constants.MAX_LENGTH) {
      const sizes = `it has ${source.size} bytes, and a Buffer holds ${constants.MAX_LENGTH}`;
      throw new TensorspanError("ERR_TOO_LARGE", `Cannot serialize ${NO_PATH}: ${sizes}. Save it to a stream.`);
    }
    return await readBytes(source, source.size, options);
  } finally {
    await closeSaveStream(source);
  }
}
