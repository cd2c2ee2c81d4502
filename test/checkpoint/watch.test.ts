import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { describe, expect, onTestFinished, test } from "vitest";
import { save, serialize, stats, tensor, watch } from "../../src/index.js";
import { features } from "../features.js";
import { failureOf, host, start, temporaryFolder } from "../process/support.js";
import { expectError } from "../support.js";
import { descriptorsOf, pathTo } from "./support.js";

const version = (step, names = ["a", "b", "c"]) =>
  Object.fromEntries(names.map((name) => [name, tensor(new Float32Array(256).fill(step))]));
const put = (path, step, options = {}) => save(path, version(step), { sync: false, ...options });

/** The one number that all of a version's elements are, or all the numbers of a torn one. */
function stepOf(weights) {
  const steps = new Set(Object.values(weights).flatMap((each) => [each.min().item(), each.max().item()]));
  return steps.size === 1 ? [...steps][0] : [...steps];
}

function follow(path, options = {}) {
  const versions = watch(path, options);
  onTestFinished(() => versions.return());
  const step = () => versions.next().then(({ value }) => value && stepOf(value));
  /** Does `before` to the files, lets the watch look at that state, and gives what it yields once `after` is done too. */
  const across = async (before, after) => {
    await before();
    const next = step();
    await Promise.race([next, delay(120)]);
    await after();
    return next;
  };
  return { step, across };
}

test.each(["safetensors", "zt", "mega", "gguf", "pt", "npz"])(
  "a half-written .%s is never yielded",
  async (extension) => {
    const [path, other] = [pathTo(`model.${extension}`), pathTo(`other.${extension}`)];
    await Promise.all([put(path, 1), put(other, 2)]);
    const bytes = fs.readFileSync(other);
    const { step, across } = follow(path);
    expect(await step()).toBe(1);
    const start = () => fs.writeFileSync(path, bytes.subarray(0, -300));
    expect(await across(start, () => fs.appendFileSync(path, bytes.subarray(-300)))).toBe(2);
  },
);

test.runIf(features.writerDetection)("a file that is overwritten at its full size is left to its writer", async () => {
  const path = pathTo("model.safetensors");
  await put(path, 1);
  const bytes = await serialize(version(2));
  const { step, across } = follow(path);
  expect(await step()).toBe(1);
  const fd = fs.openSync(path, "r+");
  const finish = () => (fs.writeSync(fd, bytes.subarray(2000)), fs.closeSync(fd));
  expect(await across(() => fs.writeSync(fd, bytes.subarray(0, 2000)), finish)).toBe(2);
});

test("a path may be missing at first, be deleted and made again, and have a link on its way swapped", async () => {
  const folder = temporaryFolder();
  const path = join(folder, "data", "model.pt");
  const publish = async (step) => {
    await put(join(folder, `v${step}/`), step);
    fs.renameSync(join(folder, `v${step}/model.safetensors`), join(folder, `v${step}/model.pt`));
    fs.symlinkSync(`v${step}`, join(folder, "new"));
    fs.renameSync(join(folder, "new"), join(folder, "data"));
  };
  const { across } = follow(path);
  expect(
    await across(
      () => {},
      () => publish(1),
    ),
  ).toBe(1);
  expect(
    await across(
      () => fs.rmSync(path),
      () => put(path, 2),
    ),
  ).toBe(2);
  expect(
    await across(
      () => {},
      () => publish(3),
    ),
  ).toBe(3);
});

test("new times, a new mode or the same bytes again make no new version, but new bytes under the old times do", async () => {
  const path = pathTo("model.safetensors");
  await put(path, 1);
  const { step, across } = follow(path);
  expect(await step()).toBe(1);
  const overwrite = async (number) => {
    fs.writeFileSync(path, await serialize(version(number)));
    fs.utimesSync(path, 1, 1);
  };
  expect(
    await across(
      () => (fs.chmodSync(path, 0o600), overwrite(1)),
      () => overwrite(2),
    ),
  ).toBe(2);
});

test("a slow loop gets the newest version, and those that it kept stay whole", async () => {
  const path = pathTo("model.pt");
  await put(path, 1);
  const kept = [];
  for await (const weights of watch(path)) {
    if (kept.push(weights) === 2) break;
    for (const step of [2, 3, 4]) fs.writeFileSync(path, await serialize(version(step), { format: "pytorch" }));
  }
  expect([kept.map(stepOf), descriptorsOf(dirname(path))]).toEqual([[1, 4], 0]);
});

describe("shards", () => {
  /** The files of a set of three shards, with the index last. */
  async function setOf(step, format) {
    const folder = temporaryFolder();
    await put(folder, step, { format, maxShardSize: 1024 });
    const names = fs.readdirSync(folder).toSorted();
    return names.map((name) => [name, fs.readFileSync(join(folder, name))]);
  }
  async function copy(files, folder) {
    for (const [name, bytes] of files) {
      fs.writeFileSync(join(folder, name), bytes);
      // The system stamps files in ticks of some milliseconds.
      await delay(12);
    }
  }

  test.each([
    ["safetensors", "last"],
    ["safetensors", "first"],
    ["gguf", "nowhere"],
  ])("of %s with the index %s are never mixed, even after a version that the loop missed", async (format, where) => {
    const folder = temporaryFolder();
    const sets = await Promise.all([1, 2, 3, 4].map((step) => setOf(step, format)));
    if (where === "first") for (const files of sets) files.unshift(files.pop());
    const { step, across } = follow(folder);
    const inHalves = (files) =>
      across(
        () => copy(files.slice(0, 2), folder),
        () => copy(files.slice(2), folder),
      );
    await copy(sets[0], folder);
    expect(await step()).toBe(1);
    expect(await inHalves(sets[1])).toBe(2);
    await copy(sets[2], folder);
    expect(await inHalves(sets[3])).toBe(4);
  });

  test("are not mixed when the watch starts during a save", async () => {
    const folder = temporaryFolder();
    const [old, files] = await Promise.all([1, 2].map((step) => setOf(step, "safetensors")));
    await copy(old, folder);
    expect(
      await follow(folder).across(
        () => copy(files.slice(0, 1), folder),
        () => copy(files.slice(1), folder),
      ),
    ).toBe(2);
  });

  test("that were copied in any order are yielded once they are left alone", { tags: "slow" }, async () => {
    const folder = temporaryFolder();
    const [first, second, third, index] = await setOf(1, "safetensors");
    await copy([third, index, first, second], folder);
    expect(await follow(folder).step()).toBe(1);
  });

  test.each(["safetensors", "zt", "gguf"])("that save writes as .%s come once each", async (extension) => {
    const path = pathTo(`model.${extension}`);
    const saving = (async () => {
      for (let step = 1; step <= 8; step++) await put(path, step, { maxShardSize: step === 4 ? undefined : 1024 });
    })();
    const steps = [];
    for await (const weights of watch(path)) if (steps.push(stepOf(weights)) && steps.at(-1) === 8) break;
    await saving;
    expect(steps).toEqual([1, 2, 3, 4, 5, 6, 7, 8].filter((step) => steps.includes(step)));
  });
});

test("an abort throws its reason, and return ends a wait", async () => {
  const controller = new AbortController();
  const aborted = failureOf(watch(pathTo("a.pt"), { signal: controller.signal }).next());
  const versions = watch(pathTo("a.pt"));
  const waiting = versions.next();
  controller.abort("enough");
  await versions.return();
  expect([await aborted, (await waiting).done]).toEqual(["enough", true]);
  expect(await failureOf(watch(pathTo("a.pt"), { signal: controller.signal }).next())).toBe("enough");
});

test("wrong arguments are refused at once", () => {
  for (const options of [{ mmap: true }, { onError: 1 }, { verify: 1 }, { interval: 1 }]) {
    expectError(() => watch("a.pt", options), "ERR_INVALID_ARGUMENT");
  }
  for (const source of [new URL("https://me:secret@127.0.0.1/a.pt"), new Uint8Array(8), new ReadableStream()]) {
    expect(() => watch(source)).toThrow(/^(?!.*secret).*can be watched/);
  }
});

test("versions that are disposed or skipped leave nothing behind", async () => {
  const path = pathTo("model.safetensors");
  const files = await Promise.all([1, 2].map((step) => serialize(version(step))));
  const versions = watch(path);
  const before = stats().liveTensors;
  for (const bytes of files) {
    fs.writeFileSync(path, bytes);
    for (const each of Object.values((await versions.next()).value)) each.dispose();
  }
  fs.writeFileSync(path, files[1]);
  await Promise.all([versions.next(), delay(50).then(() => versions.return())]);
  expect(stats().liveTensors).toBeLessThanOrEqual(before);
});

test(
  "a file that stays broken is reported, the loop goes on, and its end lets the process exit",
  { tags: "slow" },
  async () => {
    const path = pathTo("model.safetensors");
    fs.writeFileSync(path, "no checkpoint at all");
    const { child } = host(`
    const path = ${JSON.stringify(path)};
    const stopped = T.watch(path, { onError(error) { throw error; } }).next().catch((error) => console.log(error.code));
    process.once("warning", () => stopped.then(() => T.save(path, { a: T.ones([1]) })));
    for await (const weights of T.watch(path)) { console.log(weights.a.item()); break; }
    await T.watch(path).next();
    await T.watch(path + ".missing", { signal: AbortSignal.timeout(50) }).next().catch((error) => console.log(error.name));`);
    const { stdout, stderr, exitCode } = await child;
    expect([exitCode, stdout]).toEqual([0, "ERR_FORMAT\n1\nTimeoutError"]);
    expect(stderr).toMatch(/TensorspanWarning: Cannot read .*it is text.*The watch waits for a new version/);
  },
);

test(
  "a real trainer's versions come whole, in order, and up to the last",
  { tags: "slow", timeout: 120_000 },
  async () => {
    const trainer = await (await start()).py.import(fileURLToPath(new URL("trainer.py", import.meta.url)));
    const names = {
      "torch.save": "a.pt",
      "legacy torch.save": "a.pt",
      save_file: "a.st",
      savez: "a.npz",
      distributed: "a",
      save_pretrained: "a",
    };
    for (const [writer, name] of Object.entries(names)) {
      const path = pathTo(name);
      const training = trainer.train(writer, path, 20);
      const steps = [];
      for await (const weights of watch(path, { onError() {} }))
        if (steps.push(stepOf(weights)) && steps.at(-1) === 20) break;
      await training;
      expect([writer, steps]).toEqual([
        writer,
        Array.from({ length: 21 }, (_, step) => step).filter((step) => steps.includes(step)),
      ]);
    }
  },
);
