// Trains a PyTorch model on handwritten digits. Node prepares the batches, and Python reads them where they lie.
import { mkdtemp, rm, stat } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { empty, kwargs, save, scope, spawn, stats, type Tensor } from "tensorspan";
import type { Dataset, Jobs } from "./jobs.js";

interface Batch {
  images: Tensor<"float32">;
  labels: Tensor<"int64">;
}

const PIXELS = 64;
const BRIGHTEST = 16;
const BATCH_SIZE = 64;
const EPOCHS = 30;
const REQUIRED_ACCURACY = 0.95;

/** Gathers some rows of the data set into new shared tensors, with the pixels scaled to 0..1. */
function makeBatch(dataset: Dataset, rows: number[]): Batch {
  const images = empty([rows.length, PIXELS]);
  const labels = empty([rows.length], { dtype: "int64" });
  rows.forEach((row, position) => {
    const pixels = dataset.pixels.data.subarray(row * PIXELS, (row + 1) * PIXELS);
    images.data.set(
      Float32Array.from(pixels, (pixel) => pixel / BRIGHTEST),
      position * PIXELS,
    );
    labels.data[position] = BigInt(dataset.labels.data[row]!);
  });
  return { images, labels };
}

function showProgress(epoch: number, loss: number): void {
  const line = `[${"#".repeat(epoch).padEnd(EPOCHS)}] epoch ${epoch}/${EPOCHS}, loss ${loss.toFixed(4)}`;
  if (process.stdout.isTTY) process.stdout.write(`\r${line}${epoch === EPOCHS ? "\n" : ""}`);
  else if (epoch % 5 === 0) console.log(line);
}

function formatBytes(bytes: number): string {
  return `${bytes.toLocaleString("en")} bytes`;
}

await using py = await spawn({ arrays: "torch" });
const jobs = await py.import<Jobs>(new URL("jobs.py", import.meta.url));
const copiedSoFar = async (): Promise<number> => stats().copiedBytes + (await py.stats()).copiedBytes;

await scope(async () => {
  const dataset = await jobs.dataset();
  const copiedToLoad = await copiedSoFar();

  // Every fifth image is held out.
  const rows = Array.from(dataset.labels.data, (_, row) => row);
  const heldOut = makeBatch(
    dataset,
    rows.filter((row) => row % 5 === 0),
  );
  const trainingRows = rows.filter((row) => row % 5 !== 0);
  const batches: Batch[] = [];
  while (trainingRows.length > 0) batches.push(makeBatch(dataset, trainingRows.splice(0, BATCH_SIZE)));
  console.log(`Training on ${rows.length - heldOut.labels.size} digits in ${batches.length} batches`);

  const model = await jobs.Classifier(kwargs({ hidden: 128 }));
  const images = batches.map((batch) => batch.images);
  const labels = batches.map((batch) => batch.labels);
  for await (const step of await model.fit(images, labels, kwargs({ epochs: EPOCHS }))) {
    showProgress(step.epoch, step.loss);
  }

  const predictions = empty(heldOut.labels.shape, { dtype: "int64" });
  await model.predict(heldOut.images, predictions);
  const correct = predictions.data.filter((digit, index) => digit === heldOut.labels.data[index]).length;
  const accuracy = correct / predictions.size;

  const shared = [...images, ...labels, heldOut.images, predictions].reduce((sum, each) => sum + each.byteLength, 0);
  console.log(`Held-out accuracy: ${(100 * accuracy).toFixed(1)}% (${correct} of ${predictions.size})`);
  console.log(`Shared with Python: ${formatBytes(shared)}`);
  console.log(`Copied to train and predict: ${formatBytes((await copiedSoFar()) - copiedToLoad)}`);
  console.log(`Copied to load the data set: ${formatBytes(copiedToLoad)}`);
  if (accuracy <= REQUIRED_ACCURACY) throw new Error(`The accuracy should be above ${100 * REQUIRED_ACCURACY}%.`);

  const folder = await mkdtemp(join(tmpdir(), "digits-"));
  try {
    const path = join(folder, "digits.safetensors");
    await save(path, await model.state_dict());
    console.log(`Saved from TypeScript: digits.safetensors, ${formatBytes((await stat(path)).size)}`);

    const restored = await jobs.restore(path);
    const again = empty(predictions.shape, { dtype: "int64" });
    await restored.predict(heldOut.images, again);
    const same = again.data.filter((digit, index) => digit === predictions.data[index]).length;
    console.log(`Reloaded in Python: ${same} of ${again.size} predictions are the same`);
    if (same !== again.size) throw new Error("The reloaded model should predict what the trained one did.");
  } finally {
    await rm(folder, { recursive: true });
  }
});
