// HTTP/1.1 clients on bare sockets, with requests that are encoded beforehand. A general client would take as much of the
// machine as the servers that it measures.
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { type Example, isRight } from "./workload.js";

const HEAD_END = "\r\n\r\n";
const LONGEST_REPLY = 64 * 1024;

interface Request {
  bytes: Buffer;
  example: Example;
}

export interface Load {
  /** From the first request to the last reply. */
  seconds: number;
  /** Each request's seconds, in the order of the replies. */
  latencies: number[];
}

/** Clients that each keep one connection, and send a request as soon as their last is answered. */
export class LoadGenerator {
  readonly #clients: Client[];
  readonly #requests: Request[];
  #sent = 0;

  private constructor(clients: Client[], examples: readonly Example[]) {
    this.#clients = clients;
    this.#requests = examples.map((example) => ({ bytes: encodeRequest(example), example }));
  }

  static async connect(port: number, count: number, examples: readonly Example[]): Promise<LoadGenerator> {
    const clients = Array.from({ length: count }, () => new Client(port));
    await Promise.all(clients.map(({ socket }) => once(socket, "connect")));
    return new LoadGenerator(clients, examples);
  }

  /** Each client sends at least one request. Rejects at any reply that is not the model's answer to its request. */
  async run(seconds: number): Promise<Load> {
    const latencies: number[] = [];
    const start = performance.now();
    const deadline = start + seconds * 1000;
    const repeat = async (client: Client): Promise<void> => {
      for (let now = 0; now < deadline;) {
        const { bytes, example } = this.#requests[this.#sent++ % this.#requests.length]!;
        const sentAt = performance.now();
        const body = await client.send(bytes);
        now = performance.now();
        latencies.push((now - sentAt) / 1000);
        if (!isRight(JSON.parse(body).output, example)) throw new Error(`it gave a wrong answer: ${body}`);
      }
    };
    await Promise.all(this.#clients.map(repeat));
    return { seconds: (performance.now() - start) / 1000, latencies };
  }

  close(): void {
    for (const { socket } of this.#clients) socket.destroy();
  }
}

function encodeRequest({ input }: Example): Buffer {
  // Mosec 0.9's worker fails when one of its 10-byte headers straddles two reads. Bodies of 16n + 6 bytes keep them apart.
  const json = JSON.stringify({ input });
  const body = json.padEnd(Math.ceil(json.length / 16) * 16 + 6);
  const headers = `host: localhost\r\ncontent-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}`;
  return Buffer.from(`POST /predict HTTP/1.1\r\n${headers}\r\n\r\n${body}`);
}

class Client {
  readonly socket: Socket;
  readonly #reply = Buffer.alloc(LONGEST_REPLY);
  #received = 0;
  #resolve: ((body: string) => void) | undefined;
  #reject: ((error: Error) => void) | undefined;

  constructor(port: number) {
    const onread = {
      buffer: () => (this.#received === 0 ? this.#reply : this.#reply.subarray(this.#received)),
      callback: (length: number) => {
        this.#received += length;
        this.#parse();
        return true;
      },
    };
    this.socket = connect({ host: "127.0.0.1", port, noDelay: true, onread });
    this.socket.on("error", (error) => this.#reject?.(error));
    this.socket.on("close", () => this.#reject?.(new Error("it closed a connection")));
  }

  /** Gives the reply's body. */
  send(request: Buffer): Promise<string> {
    return new Promise((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      if (this.socket.destroyed) reject(new Error("it closed an idle connection"));
      else this.socket.write(request);
    });
  }

  #parse(): void {
    const text = this.#reply.toString("latin1", 0, this.#received);
    const headLength = text.indexOf(HEAD_END);
    if (headLength < 0) return;
    const bodyStart = headLength + HEAD_END.length;
    const bodyLength = Number(/^content-length: (\d+)/im.exec(text)?.[1]);
    if (text.length < bodyStart + bodyLength) return;
    this.#received = 0;
    if (text.startsWith("HTTP/1.1 200") && bodyLength > 0) this.#resolve?.(text.slice(bodyStart));
    else this.#reject?.(new Error(`its reply was no 200 with a content-length: ${text}`));
  }
}
