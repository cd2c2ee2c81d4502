import { expect, test } from "vitest";
import { addon } from "../../../src/native/addon.js";
import { testEachSet, testProperty } from "../instruction-sets.js";

const module = new URL("elementwise-cases.ts", import.meta.url);

export function elementwise(oracle) {
  test("every operation of the core has a row in the oracle", async () => {
    expect(new Set(await oracle.lib.names(1))).toEqual(new Set(addon.unaryNames));
    expect(new Set(await oracle.lib.names(2))).toEqual(new Set(addon.binaryNames));
  });

  const add = (title, name, least = 21) => testProperty(title, oracle, { module, name, least });
  add("functions of one tensor agree with PyTorch", "oneTensor");
  add("every pair of dtypes is promoted, broadcast and combined as in PyTorch", "pairsOfDTypes");
  add("a number on either side gives what it does in PyTorch", "numbers");
  add("complex numbers agree with PyTorch", "complexNumbers");
  add("integers wrap, and compare and divide exactly", "integers");
  add("tensors large enough for threads and tiles agree with PyTorch", "largeTensors");
  add("functions of one float keep to their error budgets over the whole range", "unaryAccuracy", 20);
  add("functions of two floats keep to their error budgets, with C's special cases", "binaryAccuracy", 1);

  testEachSet("no result depends on the number of threads", async (run) => {
    const digests = await run(module, "digestsByThreads");
    expect(digests).toEqual([digests[0], digests[0], digests[0]]);
  });

  testEachSet("a transposed copy moves every element of every size", async (run) => {
    expect(await run(module, "transposedCopies")).toEqual([-1, -1, -1, -1, -1]);
  });
}
