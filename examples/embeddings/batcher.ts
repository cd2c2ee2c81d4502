import type { Tensor } from "tensorspan";
import { HttpError } from "./http.js";

type Vectors = Tensor<"float32">;

interface Waiting {
  texts: string[];
  resolve(vectors: Vectors): void;
  reject(error: unknown): void;
}

const BATCH_TEXTS = 128;
const MAX_WAITING_TEXTS = 1024;

/** Joins the requests that arrive while the model is busy into its next batch. A lone request never waits. */
export class Batcher {
  readonly totals = { requests: 0, batches: 0 };
  readonly #encode: (texts: string[]) => Promise<Vectors>;
  readonly #queue: Waiting[] = [];
  #waitingTexts = 0;
  #isBusy = false;

  constructor(encode: (texts: string[]) => Promise<Vectors>) {
    this.#encode = encode;
  }

  /** One row for each text, as a view of its batch's memory. The caller disposes it. */
  embed(texts: string[]): Promise<Vectors> {
    if (this.#waitingTexts + texts.length > MAX_WAITING_TEXTS) {
      return Promise.reject(new HttpError(503, `${this.#waitingTexts} texts are waiting already. Try again shortly.`));
    }
    return new Promise((resolve, reject) => {
      this.#queue.push({ texts, resolve, reject });
      this.#waitingTexts += texts.length;
      if (!this.#isBusy) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#isBusy = true;
    while (this.#queue.length > 0) {
      const batch = this.#takeBatch();
      try {
        using vectors = await this.#encode(batch.flatMap(({ texts }) => texts));
        let row = 0;
        for (const request of batch) {
          request.resolve(vectors.narrow(0, row, request.texts.length));
          row += request.texts.length;
        }
      } catch (error) {
        for (const request of batch) request.reject(error);
      }
    }
    this.#isBusy = false;
  }

  #takeBatch(): Waiting[] {
    let size = 0;
    let count = 0;
    for (const { texts } of this.#queue) {
      if (count > 0 && size + texts.length > BATCH_TEXTS) break;
      size += texts.length;
      count++;
    }
    this.#waitingTexts -= size;
    this.totals.requests += count;
    this.totals.batches++;
    return this.#queue.splice(0, count);
  }
}
