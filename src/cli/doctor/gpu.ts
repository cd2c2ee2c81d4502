import { messageOf } from "../../errors.js";
import type { Device } from "../../tensor/device.js";
import type { Check } from "./check.js";

async function tryRoundTrip(device: Device): Promise<void> {
  const { scope, tensor } = await import("../../tensor/index.js");
  const values = Float32Array.of(1, 2, 3);
  await scope(async () => {
    const back = await tensor(values, { device }).toDevice("cpu");
    if (!values.every((value, i) => back.data[i] === value)) throw new Error(`A copy to ${device} changed values.`);
  });
}

export async function checkGpu(): Promise<Check> {
  const { capabilities } = await import("../../tensor/compute/capabilities.js");
  const { cuda, cudaVersion, cudaReason, gpus } = capabilities();
  const details = { cuda, cudaVersion, cudaReason, gpus };
  if (!cuda) return { id: "gpu", status: "absent", message: cudaReason!, details };
  const listed = gpus.map(
    ({ device, name, totalBytes }) => `${device} (${name}, ${Math.round(totalBytes / 2 ** 30)} GiB)`,
  );
  const found = `CUDA ${cudaVersion}: ${listed.join(", ")}.`;
  try {
    // Only the first, since a context takes memory from whatever else runs on a GPU.
    await tryRoundTrip("cuda:0");
  } catch (error) {
    const fix = "Check `nvidia-smi`: the GPU may be full, or reserved for another process.";
    return { id: "gpu", status: "warning", message: `${found} ${messageOf(error)}`, fix, details };
  }
  return { id: "gpu", status: "ok", message: `${found} A copy to cuda:0 and back works.`, details };
}
