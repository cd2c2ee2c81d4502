import type { Receiver, Transport } from "../bridge/transport.js";
import { TensorspanError } from "../errors.js";
import { addon } from "../native/addon.js";
import { adopt } from "../tensor/internal.js";
import { countCopy } from "../tensor/stats.js";

/** The sizes of the copies that the gateway makes to send these tensors, or made to receive them. */
function copiesOf(ids: readonly number[]): number[] {
  return ids.flatMap((id) => {
    using tensor = adopt(addon.tensorRetain(id));
    if (tensor.device !== "cpu") {
      const problem = `A tensor on ${tensor.device} cannot be sent to a Ray worker.`;
      throw new TensorspanError("ERR_DEVICE", `${problem} Send the result of toDevice("cpu").`);
    }
    const { byteLength } = tensor;
    return byteLength === 0 ? [] : tensor.isContiguous ? [byteLength] : [byteLength, byteLength];
  });
}

/** Carries frames to the gateway. The gateway copies tensors on this process's behalf, so `stats()` counts those copies. */
export class GatewayTransport implements Transport {
  readonly #ring: Transport;

  constructor(ring: Transport) {
    this.#ring = ring;
  }

  listen(receiver: Receiver): void {
    this.#ring.listen({
      receive(tensors, source, start, end) {
        if (Array.isArray(tensors)) for (const bytes of copiesOf(tensors)) countCopy(bytes);
        receiver.receive(tensors, source, start, end);
      },
      endBatch: () => receiver.endBatch(),
      fail: (cause) => receiver.fail(cause),
    });
  }

  send(tensors: readonly number[] | undefined, body: Buffer): void {
    const copies = tensors ? copiesOf(tensors) : [];
    this.#ring.send(tensors, body);
    for (const bytes of copies) countCopy(bytes);
  }

  sendControl(body: Buffer): void {
    this.#ring.sendControl(body);
  }

  setBusy(isBusy: boolean): void {
    this.#ring.setBusy(isBusy);
  }

  deliverLogs(): void {
    this.#ring.deliverLogs?.();
  }

  close(): void {
    this.#ring.close();
  }
}
