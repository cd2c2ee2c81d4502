// Calls as JSON messages with ids. python/json_lines.py is the other end.
import type { Client } from "./plain-jobs.js";

export type Reply = { id: number; result: unknown } | { callback: unknown[] };

export class JsonCalls {
  readonly #send: (message: unknown) => void;
  readonly #pending = new Map<number, { resolve(result: unknown): void; reject(error: Error): void }>();
  #nextId = 0;
  #callback: Function | undefined;

  constructor(send: (message: unknown) => void) {
    this.#send = send;
  }

  receive(reply: Reply): void {
    if ("callback" in reply) return this.#send(this.#callback?.(...reply.callback));
    this.#pending.get(reply.id)?.resolve(reply.result);
    this.#pending.delete(reply.id);
  }

  ended(): void {
    for (const call of this.#pending.values()) call.reject(new Error("Python closed the pipe"));
  }

  /** A function may be the first argument of a call. */
  client(close: () => unknown): Client {
    return {
      functions:
        (name) =>
        (...args) => {
          if (typeof args[0] !== "function") return this.#call({ id: this.#nextId++, name, args });
          this.#callback = args[0];
          return this.#call({ id: this.#nextId++, name, args: args.slice(1), callback: true });
        },
      withKeywords: (name) => (kwargs) => this.#call({ id: this.#nextId++, name, args: [], kwargs }),
      close,
    };
  }

  #call(request: { id: number; name: string; args: unknown[]; kwargs?: object; callback?: true }): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#pending.set(request.id, { resolve, reject });
      this.#send(request);
    });
  }
}
