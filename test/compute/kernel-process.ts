// A process chooses its kernels once, so instruction-sets.ts starts this program for each other instruction set.
import { capabilities } from "../../src/tensor/compute/capabilities.js";
import { scope } from "../../src/tensor/index.js";
import { fromPlain, toPlain } from "./plain.js";

/** Runs a function of a module. With `answers`, it is a property, and gives the results that it wanted checked. */
async function run({ module, name, args, answers }) {
  const found = (await import(module))[name];
  if (!answers) return found(...args);
  const results = [];
  const reply = (method, given) =>
    method.startsWith("check") ? void results.push(given.at(-1)) : fromPlain(answers.shift());
  await found(
    new Proxy(
      {},
      {
        get:
          (_, method) =>
          (...given) =>
            reply(method, given),
      },
    ),
    ...args,
  );
  return results;
}

process.on("message", (request: any) => {
  scope(async () => toPlain(await run(request))).then(
    (value) => process.send({ value }),
    (error) => process.send({ error: error.stack }),
  );
});
process.send({ value: capabilities().instructionSet });
