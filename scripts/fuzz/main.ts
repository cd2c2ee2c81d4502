import { rm } from "node:fs/promises";
import { availableParallelism } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { TensorspanError } from "../../src/errors.js";
import { type Context, run } from "../../src/setup/command.js";
import { runTarget } from "./run.js";
import { LONGEST_INPUT, targets } from "./targets.js";

/** `npm run fuzz -- [TARGET...] [--seconds N]`. Returns whether nothing was found. */
export async function fuzz(args: string[], python: string, context: Context): Promise<boolean> {
  const { values, positionals } = parseArgs({ args, options: { seconds: { type: "string" } }, allowPositionals: true });
  const seconds = values.seconds === undefined ? undefined : Number(values.seconds);
  const chosen = Object.entries(targets).filter(([name]) => positionals.length === 0 || positionals.includes(name));
  if (positionals.some((name) => !Object.hasOwn(targets, name)) || (seconds !== undefined && !(seconds > 0))) {
    const usage = `Usage: npm run fuzz -- [TARGET...] [--seconds N]. The targets are ${Object.keys(targets).join(", ")}.`;
    throw new TensorspanError("ERR_INVALID_ARGUMENT", usage);
  }

  const folder = resolve("build-fuzz");
  const seeds = join(folder, "seeds");
  await rm(seeds, { recursive: true, force: true });
  const names = chosen.map(([name]) => name);
  const [, jobs] = await Promise.all([
    run("generate the seeds", [python, "test/fuzz/seeds.py", seeds, String(LONGEST_INPUT), ...names], context),
    Promise.all(chosen.map(async ([name, target]) => ({ name, target, engine: await target.prepare(context) }))),
  ]);

  let hasPassed = true;
  const work = async (): Promise<void> => {
    for (let job; (job = jobs.shift());) {
      const outcome = await runTarget(job.name, job.target, job.engine, { folder, seconds });
      const figures = `${outcome.inputs} inputs in ${Math.round(outcome.seconds)} s, coverage ${outcome.coverage}`;
      console.log(`${job.name}: ${figures}${outcome.finding === undefined ? "" : `, FAILED\n${outcome.finding}`}`);
      hasPassed &&= outcome.finding === undefined;
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  return hasPassed;
}
