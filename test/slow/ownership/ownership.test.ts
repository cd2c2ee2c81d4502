import { expect, it } from "vitest";
import { eventually, resources } from "../../process/support.js";
import { draw, STEPS, trim } from "./steps.js";
import { World } from "./world.js";

const LENGTH = 300;
const [first, last = first] = (process.env.OWNERSHIP_SEEDS ?? "1-4").split("-").map(Number);
const seeds = Array.from({ length: last - first + 1 }, (_, at) => first + at);
const lottery = Object.entries(STEPS).flatMap(([name, { weight }]) => Array<string>(weight).fill(name));

async function play(seed, length) {
  const history: string[] = [];
  await using world = new World(seed);
  for (const slot of [0, 1]) await world.startWorker(slot);
  try {
    while (history.length < length) {
      const name = world.random.pick(lottery);
      const drawn = draw(world);
      if (STEPS[name].needs && !STEPS[name].needs(drawn)) continue;
      history.push(`${name} (worker ${drawn.slot}, ours ${drawn.ours}, theirs ${drawn.theirs}, new ${drawn.key})`);
      await STEPS[name].run(drawn);
      await trim(world);
      await world.check();
    }
    history.push("free everything");
    await world.expectAllFreed();
  } catch (cause) {
    const replay = `OWNERSHIP_SEEDS=${seed} npm run test:slow -- ownership`;
    const steps = history.slice(-12).join("\n  ");
    throw new Error(`Step ${history.length} failed. Replay it with: ${replay}\nThe last steps:\n  ${steps}`, { cause });
  }
}

it.each(seeds)("all is as the model says, and freed in the end: seed %i", { timeout: 600_000 }, async (seed) => {
  // ZeroMQ and the pool keep a few descriptors and threads from their first use.
  if (seed === first) await play(seed | 1, 20);
  const before = resources(process.pid);
  await play(seed, LENGTH);
  await eventually(() => {
    const { descriptors, segments } = resources(process.pid);
    expect(descriptors).toBeLessThanOrEqual(before.descriptors);
    expect(segments).toBeLessThanOrEqual(before.segments);
  });
});
