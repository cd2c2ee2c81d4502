// These helpers run one test on the kernels of each instruction set, and skip it for a set that the processor lacks.
import { type ChildProcess, fork } from "node:child_process";
import { once } from "node:events";
import { afterAll, expect, test } from "vitest";
import { capabilities, scope, Tensor } from "../../src/index.js";
import { bytesOf, root } from "../support.js";
import { fromPlain, toPlain } from "./plain.js";

const SETS = ["portable", "avx2", "avx512"];
const own = capabilities().instructionSet;
const children = new Map<string, Promise<ChildProcess | undefined>>();

afterAll(async () => {
  for (const started of children.values()) {
    const child = await started;
    if (child?.kill()) await once(child, "exit");
  }
});

async function nextReply(child) {
  const done = new AbortController();
  const ended = once(child, "exit", done).then((status) => [{ error: `The process ended with ${status.join()}.` }]);
  const [{ value, error }] = await Promise.race([once(child, "message", done), ended]).finally(() => done.abort());
  if (error) throw new Error(error);
  return value;
}

async function startChild(set) {
  const child = fork(new URL("kernel-process.ts", import.meta.url), {
    cwd: root,
    env: { ...process.env, TENSORSPAN_ISA: set },
    execArgv: ["--import=tsx"],
    serialization: "advanced",
  });
  const chosen = await nextReply(child);
  if (chosen === set) return child;
  child.kill();
  // Only a processor that lacks the set may choose another, and then it is a lower one.
  expect(SETS.indexOf(chosen)).toBeGreaterThanOrEqual(SETS.indexOf(own));
  expect(SETS.indexOf(chosen)).toBeLessThan(SETS.indexOf(set));
  return undefined;
}

async function canRun(set) {
  if (set === own) return true;
  if (!children.has(set)) children.set(set, startChild(set));
  return (await children.get(set)) !== undefined;
}

async function runInChild(set, request) {
  const child = await children.get(set);
  child.send(request);
  return fromPlain(await nextReply(child));
}

/** The body gets the set's name, and `run(module, name, ...args)`, which calls a module's function on that set. */
export function testEachSet(title, body) {
  // oxlint-disable-next-line vitest/expect-expect -- the body has the assertions
  test.for(SETS)(`${title}, on %s`, async (set, { skip }) => {
    skip(!(await canRun(set)), `This processor lacks ${set}.`);
    const run = async (module, name, ...args) =>
      set === own ? (await import(module.href))[name](...args) : runInChild(set, { module: module.href, name, args });
    await scope(() => body(run, set));
  });
}

function isSame(a, b) {
  if (Array.isArray(a)) return a.length === b.length && a.every((each, i) => isSame(each, b[i]));
  if (!(a instanceof Tensor)) return Object.is(a, b);
  return a.dtype === b.dtype && a.shape.join() === b.shape.join() && bytesOf(a).equals(bytesOf(b));
}

/** Runs a property here, and gives what the oracle answered it and the checks that it wants. */
async function record(lib, property, args) {
  const answers = [];
  const checks = [];
  const call = async (method, given) => {
    if (method.startsWith("check"))
      return void checks.push({ method, inputs: given.slice(0, -1), result: given.at(-1) });
    const answer = await lib[method](...given);
    answers.push(toPlain(answer));
    return answer;
  };
  await property(
    new Proxy(
      {},
      {
        get:
          (_, method) =>
          (...given) =>
            call(method, given),
      },
    ),
    ...args,
  );
  return { answers, checks };
}

/** Gives what is wrong with each set's result, or null. A result that several sets gave is judged once. */
async function judge(lib, { method, inputs }, results) {
  const describe = (x) => (x instanceof Tensor ? { dtype: x.dtype, shape: x.shape, strides: x.strides } : String(x));
  const problems = [];
  for (const [i, result] of results.entries()) {
    const first = results.slice(0, i).findIndex((other) => isSame(other, result));
    if (first >= 0) {
      problems.push(problems[first]);
      continue;
    }
    const problem = await lib[method](...inputs, result).catch((error) => error.message || error.name);
    problems.push(problem === null ? null : `${method} of ${JSON.stringify(inputs.flat().map(describe))}: ${problem}`);
  }
  return problems;
}

/**
 * Tests a property on each instruction set, with one oracle for all. The property is the function `name` of `module`.
 * It is seeded, and is called with the oracle, `args` and the number of the round. It gets inputs from the oracle's
 * functions, and hands each result, as the last argument, to one whose name starts with `check`. That gives None if
 * the result is right. `least` is the fewest checks that the rounds may make.
 */
export function testProperty(title, oracle, { module, name, args = [], rounds = 1, least = rounds }: any) {
  async function judgeAll() {
    const property = (await import(module.href))[name];
    const able = await Promise.all(SETS.map(canRun));
    const sets = SETS.filter((_, i) => able[i]);
    const problems = new Map(sets.map((set) => [set, []]));
    let count = 0;
    for (let round = 0; round < rounds; round++) {
      await scope(async () => {
        const { answers, checks } = await record(oracle.lib, property, [...args, round]);
        const request = { module: module.href, name, args: [...args, round], answers };
        const results = await Promise.all(
          sets.map(async (set) => (set === own ? checks.map(({ result }) => result) : runInChild(set, request))),
        );
        for (const each of results) expect(each.length).toBe(checks.length);
        for (const [at, check] of checks.entries()) {
          const found = await judge(
            oracle.lib,
            check,
            results.map((each) => each[at]),
          );
          for (const [i, set] of sets.entries()) if (found[i]) problems.get(set).push(`round ${round}: ${found[i]}`);
        }
        count += checks.length;
      });
    }
    return { problems, count };
  }
  let judged;
  testEachSet(title, async (_, set) => {
    const { problems, count } = await (judged ??= judgeAll());
    expect(problems.get(set).slice(0, 10)).toEqual([]);
    expect(count).toBeGreaterThanOrEqual(least);
  });
}
