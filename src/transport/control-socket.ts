import { readSync } from "node:fs";
import { Socket } from "node:net";
import { parseReport, type Report } from "./report.js";

const MAX_REPORTS_LENGTH = 65_536;

/** The socket beside a ring. Control messages go out on it, and so overtake the calls. A server's reports come back. */
export class ControlSocket {
  /** The first report, or undefined when the socket closed without one. */
  readonly greeting: Promise<Report | undefined>;
  /** Resolves with the last report, once either side has closed the socket. */
  readonly closed: Promise<Report>;
  readonly #socket: Socket;
  readonly #fd: number;
  #text = "";

  /** Takes over `fd`. */
  constructor(fd: number) {
    const socket = new Socket({ fd, readable: true, writable: true });
    this.#socket = socket;
    this.#fd = fd;
    // A failure ends the socket, which is what reports it.
    socket.setEncoding("utf8").on("error", () => {});
    socket.on("end", () => socket.destroy());
    this.greeting = new Promise((resolve) => {
      let isFirst = true;
      socket.on("close", () => resolve(undefined));
      socket.on("data", (chunk: string) => {
        const text = this.#text + chunk;
        if (text.length > MAX_REPORTS_LENGTH) return void socket.destroy();
        if (isFirst && text.includes("\n")) {
          isFirst = false;
          resolve(parseReport(text.slice(0, text.indexOf("\n"))));
        }
        this.#keep(text);
      });
    });
    this.closed = new Promise((resolve) => socket.on("close", () => resolve(this.lastReport)));
  }

  get isOpen(): boolean {
    return !this.#socket.destroyed;
  }

  get lastReport(): Report {
    return parseReport(this.#text.trimEnd().split("\n").at(-1) ?? "");
  }

  /** For an exiting thread, which gets no more events. Takes what has arrived, and closes the socket if it has ended. */
  readNow(): void {
    if (!this.isOpen) return;
    const chunk = Buffer.allocUnsafe(MAX_REPORTS_LENGTH);
    try {
      const length = readSync(this.#fd, chunk);
      if (length === 0) this.close();
      else this.#keep(this.#text + chunk.toString("utf8", 0, length));
    } catch (error) {
      if (!(error instanceof Error && "code" in error && error.code === "EAGAIN")) this.close();
    }
  }

  send(body: Buffer): void {
    if (!this.#socket.writable) return;
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(body.length);
    this.#socket.write(Buffer.concat([length, body]));
  }

  keepAlive(isNeeded: boolean): void {
    if (isNeeded) this.#socket.ref();
    else this.#socket.unref();
  }

  close(): void {
    this.#socket.destroy();
  }

  /** Only the last line is of use once the greeting has been read. */
  #keep(text: string): void {
    this.#text = text.slice(text.trimEnd().lastIndexOf("\n") + 1);
  }
}
