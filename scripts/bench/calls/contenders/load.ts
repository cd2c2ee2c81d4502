import assert from "node:assert/strict";
import { load, type Tensor } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { weights } from "../data.js";
import { longestStall } from "../stall.js";
import { CROWD, TENSOR_LENGTH } from "../workload.js";

type Weights = Record<string, Tensor>;

export default function open({ path, mmap }: { path: string; mmap: boolean }): Trial<Weights> {
  const call = (): Promise<Weights> => (mmap ? load(path, { mmap }) : load(path));
  const consume = (loaded: Weights): void => Object.values(loaded).forEach((each) => each.dispose());
  return {
    call,
    consume,
    check(loaded) {
      assert.equal(Object.keys(loaded).length, CROWD);
      for (const [name, values] of Object.entries(weights(CROWD, TENSOR_LENGTH))) {
        assert.deepEqual(loaded[name]?.toArray(), values);
      }
    },
    async sample() {
      let loaded: Weights = {};
      const stall = await longestStall(async () => (loaded = await call()));
      consume(loaded);
      return [stall];
    },
  };
}
