import { messageOf, TensorspanError } from "../../errors.js";
import { addon } from "../../native/addon.js";
import type { FileBox, SupplierBox, SupplierMessage } from "../../native/suppliers.js";
import { blobFile, cannotRead, codeOf, type RangeFile } from "./range-file.js";
import type { Supplied } from "./source.js";

/** How many of one checkpoint's requests are answered at once, which over HTTP is its number of connections. */
const MOST_AT_ONCE = 16;

type Request = Extract<SupplierMessage, { kind: "open" | "read" }>;

/** Answers the core's requests for one checkpoint's files, in their order. */
class Supplier {
  /** Reads of the index are not confirmed, since each later read confirms the version that it came from. */
  hasIndex = false;
  #box!: SupplierBox;
  readonly #files = new Map<number, RangeFile>();
  readonly #waiting = new Map<number, Request>();
  readonly #running = new Map<number, AbortController>();

  /** The core keeps the supplier alive, so a supplier that kept the file would never be closed. */
  start(first: RangeFile): FileBox {
    this.#files.set(0, first);
    const { supplier, file } = addon.supplierCreate(first, (message) => this.#receive(message));
    this.#box = supplier;
    return file;
  }

  #receive(message: SupplierMessage): void {
    if (message.kind === "close") {
      for (const file of this.#files.values()) file.close?.();
      this.#files.clear();
    } else if (message.kind === "withdraw") {
      this.#waiting.delete(message.id);
      this.#running.get(message.id)?.abort();
    } else {
      this.#waiting.set(message.id, message);
      this.#startNext();
    }
  }

  #startNext(): void {
    const [request] = this.#running.size < MOST_AT_ONCE ? this.#waiting.values() : [];
    if (!request) return;
    const controller = new AbortController();
    const file = this.#files.get(request.file)!;
    this.#waiting.delete(request.id);
    this.#running.set(request.id, controller);
    void this.#answer(request, file, controller.signal)
      .catch((error: unknown) => this.#fail(request.id, file, error))
      .finally(() => {
        this.#running.delete(request.id);
        this.#startNext();
      });
  }

  async #answer(request: Request, file: RangeFile, signal: AbortSignal): Promise<void> {
    const { id } = request;
    if (request.kind === "read") {
      let missing = request.size;
      let last: Uint8Array | undefined;
      const write = (bytes: Uint8Array): void => {
        if ((missing -= bytes.length) > 0) addon.supplierWrite(this.#box, id, bytes);
        else last ??= bytes;
      };
      await file.read(request.offset, request.size, write, signal);
      // The last bytes complete the request.
      if (this.hasIndex) await file.confirm?.(signal);
      return addon.supplierWrite(this.#box, id, last!);
    }
    if (!file.openBeside) {
      const reason = `it needs the file ${JSON.stringify(request.name)} beside it, so it must be given by its path or URL.`;
      throw new TensorspanError("ERR_UNSUPPORTED", `Cannot read ${file.name}: ${reason}`);
    }
    const opened = await file.openBeside(request.name, signal);
    if (signal.aborted) return opened.close?.();
    this.#files.set(id, opened);
    addon.supplierOpened(this.#box, id, opened);
  }

  #fail(id: number, file: RangeFile, thrown: unknown): void {
    const error = thrown instanceof TensorspanError ? thrown : cannotRead(file.name, messageOf(thrown), codeOf(thrown));
    const errno = error.code === "ERR_FILE" ? (error.cause as NodeJS.ErrnoException | undefined)?.errno : undefined;
    addon.supplierFail(this.#box, id, error.code, error.message, -(errno ?? 0));
  }
}

async function openFirst(source: Exclude<Supplied, { kind: "bytes" }>, signal: AbortSignal): Promise<RangeFile> {
  if (source.kind === "blob") return blobFile(source.blob);
  if (source.kind === "url") return (await import("./http/file.js")).openUrl(source.url, source.headers, signal);
  const { responseFile, streamFile } = await import("./streams.js");
  return source.kind === "stream" ? streamFile(source.stream, signal) : responseFile(source.response, signal);
}

/** Opens the source for the core. It is closed once the core has let go of the file. Call `onIndex` when the index has been read. */
export async function supply(
  source: Supplied,
  signal: AbortSignal = new AbortController().signal,
): Promise<{ file: FileBox; name: string; onIndex?: () => void }> {
  if (source.kind === "bytes") return source;
  const first = await openFirst(source, signal);
  if (signal.aborted) first.close?.();
  signal.throwIfAborted();
  const supplier = new Supplier();
  return { file: supplier.start(first), name: first.name, onIndex: () => void (supplier.hasIndex = true) };
}
