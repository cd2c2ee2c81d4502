import { Socket } from "node:net";
import { parseReport, type Report } from "./startup.js";

const MAX_REPORTS_LENGTH = 65_536;

/** The socket beside a ring. Control messages go out on it, and so overtake the calls. A server's reports come back. */
export class ControlSocket {
  /** The first report, or undefined when the socket closed without one. */
  readonly greeting: Promise<Report | undefined>;
  /** Resolves with the last report, once either side has closed the socket. */
  readonly closed: Promise<Report>;
  readonly #socket: Socket;

  /** Takes over `fd`. */
  constructor(fd: number) {
    const socket = new Socket({ fd, readable: true, writable: true });
    this.#socket = socket;
    let text = "";
    // A failure ends the socket, which is what reports it.
    socket.setEncoding("utf8").on("error", () => {});
    socket.on("end", () => socket.destroy());
    this.greeting = new Promise((resolve) => {
      socket.on("close", () => resolve(undefined));
      socket.on("data", (chunk: string) => {
        text += chunk;
        if (text.length > MAX_REPORTS_LENGTH) socket.destroy();
        else if (text.includes("\n")) resolve(parseReport(text.slice(0, text.indexOf("\n"))));
      });
    });
    this.closed = new Promise((resolve) => {
      socket.on("close", () => resolve(parseReport(text.trimEnd().split("\n").at(-1) ?? "")));
    });
  }

  get isOpen(): boolean {
    return !this.#socket.destroyed;
  }

  send(body: Buffer): void {
    if (!this.#socket.writable) return;
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(body.length);
    this.#socket.write(Buffer.concat([length, body]));
  }

  unref(): void {
    this.#socket.unref();
  }

  close(): void {
    this.#socket.destroy();
  }
}
