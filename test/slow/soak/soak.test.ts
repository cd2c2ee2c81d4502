import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, it } from "vitest";
import { MiB, python } from "../../process/support.js";

const CALLS = Number(process.env.SOAK_CALLS ?? 1_000_000);
const STAGES = 10;
const KiB = 1024;
const PROGRAM = fileURLToPath(new URL("program.js", import.meta.url));

const BOTH = { descriptors: 0, segments: 0, segmentsCreated: 0, pooledBytes: 2 * MiB };
/** The growth that allocators' own habits account for. V8 maps and unmaps its heap in pieces of 256 KiB. */
const ALLOWED = {
  host: { ...BOTH, mappings: 64, resident: 12 * MiB, heap: MiB },
  worker: { ...BOTH, mappings: 4, resident: MiB, objects: 1000, malloc: 128 * KiB },
};

it(`keeps memory, descriptors and mappings flat over ${CALLS} calls`, { timeout: CALLS }, async ({ signal }) => {
  const options = { env: { TENSORSPAN_PYTHON: python }, cancelSignal: signal, lines: true } as const;
  const { stdout } = await execa(process.execPath, ["--expose-gc", PROGRAM, `${CALLS}`, `${STAGES}`], options);
  const samples = stdout.map((line) => JSON.parse(line));
  expect(samples).toHaveLength(STAGES);
  for (const sample of samples) {
    expect(sample).toMatchObject({ host: { liveBytes: 0 }, worker: { liveBytes: 0, handles: 1 } });
  }

  // The first stage warms up. A leak lifts even the lower of the last two samples, which noise does not.
  for (const [side, allowed] of Object.entries(ALLOWED)) {
    const rows = samples.map((sample) => sample[side]);
    console.table(rows);
    for (const [name, most] of Object.entries(allowed)) {
      const figures = rows.map((row) => row[name]);
      const growth = Math.min(...figures.slice(-2)) - Math.max(...figures.slice(1, 3));
      expect.soft(growth, `growth of the ${side}'s ${name}`).toBeLessThanOrEqual(most);
    }
  }
});
