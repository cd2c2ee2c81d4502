import { type Status, STATUS_LENGTH } from "../bridge/status.js";
import { addon } from "../native/addon.js";
import { StatusField } from "../protocol.js";
import { type Tensor, zeros } from "../tensor/index.js";
import { idOf, retain } from "../tensor/internal.js";
import { countAsOverhead } from "../tensor/stats.js";

/** A status in a shared tensor, for a worker in another process of this machine. `stats()` leaves that tensor out. */
export class TensorStatus implements Status {
  readonly tensor: Tensor<"float64">;

  /** Throws when shared memory is full or misconfigured. */
  constructor() {
    using numbers = zeros([STATUS_LENGTH], { dtype: "float64" });
    this.tensor = retain(numbers);
    countAsOverhead(1, numbers.byteLength);
  }

  get running(): number {
    return addon.statusRead(idOf(this.tensor), StatusField.running);
  }

  get lastStarted(): number {
    return addon.statusRead(idOf(this.tensor), StatusField.lastStarted);
  }

  setCancelsSent(count: number): void {
    addon.statusWrite(idOf(this.tensor), StatusField.cancelsSent, count);
  }

  close(): void {
    countAsOverhead(-1, -this.tensor.byteLength);
    this.tensor.dispose();
  }
}
