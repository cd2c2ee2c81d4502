// Each step acts on the real processes and on the model alike.
import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { dispose, fromDLPack, keep, scope, Tensor, tensor } from "../../../src/index.js";
import { failureOf } from "../../process/support.js";
import { inherit, pattern, View } from "./model.js";
import { LENGTHS, type World } from "./world.js";

const MOST_HELD = 10;
const MOST_CHILDREN = 2;

/** What one step may use, drawn before it runs. Nothing here depends on timing, so a seed always gives the same steps. */
export function draw(world: World) {
  const { below, pick } = world.random;
  const slot = below(2);
  const [worker, other] = [world.workers[slot], world.workers[1 - slot]];
  const ours = pick([...world.tensors.keys()].filter((key) => world.tensors.get(key) instanceof Tensor));
  const theirs = pick([...worker.views.keys()]);
  return {
    world,
    slot,
    worker,
    other,
    ours,
    x: world.tensors.get(ours) as Tensor,
    xView: world.views.get(ours)!,
    theirs,
    theirView: worker.views.get(theirs)!,
    anyOfOurs: pick([...world.tensors.keys()]),
    child: pick([...worker.children.keys()]),
    key: world.newKey(),
    length: pick(LENGTHS),
    salt: below(1e9),
    coin: below(2) === 0,
    cut: (view: View): [number, number] => [below(2) * below(view.length), 1 + below(2) * below(3)],
  };
}

type Drawn = ReturnType<typeof draw>;
type Step = { weight: number; needs?: (drawn: Drawn) => unknown; run: (drawn: Drawn) => unknown };

const hasOurs = ({ x }: Drawn) => x;
const hasTheirs = ({ theirs }: Drawn) => theirs;
const hasChild = ({ child }: Drawn) => child;

const inHost: Record<string, Step> = {
  allocate: {
    weight: 6,
    run: ({ world, length, salt }) => world.hold(tensor(pattern(length, salt)), new View(pattern(length, salt), true)),
  },
  view: {
    weight: 3,
    needs: hasOurs,
    run({ world, x, xView, cut }) {
      const [start, step] = cut(xView);
      world.hold(x.slice([start, null, step]), xView.slice(start, step));
    },
  },
  write: {
    weight: 5,
    needs: ({ x }) => x?.isContiguous,
    run({ x, xView, salt }) {
      (x.data as Int32Array).set(pattern(x.size, salt));
      xView.write(salt);
    },
  },
  dispose: { weight: 6, needs: hasOurs, run: ({ world, ours }) => dispose(world.remove(ours)) },
  forget: { weight: 3, needs: ({ anyOfOurs }) => anyOfOurs, run: ({ world, anyOfOurs }) => world.remove(anyOfOurs) },
  "keep only the data": {
    weight: 1,
    needs: ({ x }) => x?.isContiguous,
    run: ({ world, ours, x }) => world.tensors.set(ours, x.data as Int32Array),
  },
  "pass through a capsule": {
    weight: 1,
    needs: hasOurs,
    run({ world, ours, x }) {
      const capsule = x.toDLPack();
      x.dispose();
      world.tensors.set(ours, fromDLPack(capsule));
    },
  },
  collect: {
    weight: 2,
    async run() {
      globalThis.gc!();
      await setImmediate();
    },
  },
};

const inWorker: Record<string, Step> = {
  "allocate in Python": {
    weight: 6,
    async run({ worker, key, length, salt, coin }) {
      const kind = salt % 3 === 0 ? "shared" : worker.hasTorch && coin ? "torch" : "numpy";
      await worker.call("make", [key, length, salt, kind]);
      worker.views.set(key, new View(pattern(length, salt), kind === "shared"));
    },
  },
  "view in Python": {
    weight: 3,
    needs: hasTheirs,
    async run({ worker, key, theirs, theirView, cut }) {
      const [start, step] = cut(theirView);
      await worker.call("view", [key, theirs, start, step]);
      worker.views.set(key, theirView.slice(start, step));
    },
  },
  "write in Python": {
    weight: 6,
    needs: hasTheirs,
    async run({ worker, theirs, theirView, salt }) {
      await worker.call("write", [theirs, salt]);
      theirView.write(salt);
    },
  },
  "drop in Python": {
    weight: 6,
    needs: hasTheirs,
    async run({ worker, theirs, coin }) {
      await worker.call(coin ? "drop" : "forget", [theirs]);
      worker.views.delete(theirs);
    },
  },
  "collect in Python": { weight: 1, run: ({ worker }) => worker.py.call("gc:collect") },
};

const between: Record<string, Step> = {
  send: {
    weight: 8,
    needs: hasOurs,
    async run({ world, worker, key, ours, x, xView, coin }) {
      const sent = worker.call("keep", [key, x]);
      if (coin) dispose(world.remove(ours));
      await sent;
      worker.views.set(key, xView);
    },
  },
  echo: {
    weight: 3,
    needs: hasOurs,
    async run({ world, worker, ours, x, xView, cut, coin }) {
      const [start, step] = cut(xView);
      const echoed = worker.call("echo", [x, start, step]);
      if (coin) dispose(world.remove(ours));
      world.hold(await echoed, xView.slice(start, step));
    },
  },
  fetch: {
    weight: 6,
    needs: hasTheirs,
    async run({ world, worker, theirs, theirView, coin }) {
      world.hold(await worker.call(coin ? "fetch" : "take", [theirs]), theirView.returned());
      if (!coin) worker.views.delete(theirs);
    },
  },
  "keep one result of a scope": {
    weight: 4,
    needs: hasOurs,
    run: ({ world, worker, other, x, xView }) =>
      scope(async () => {
        const [result] = await Promise.all([worker.call("add", [x, 1]), other.call("add", [x, 2])]);
        keep(result);
        world.hold(result, xView.plus(1));
      }),
  },
  "pass a new result to the other worker": {
    weight: 4,
    needs: hasOurs,
    async run({ worker, other, key, x, xView }) {
      using result = await worker.call("add", [x, 3]);
      await other.call("keep", [key, result]);
      other.views.set(key, xView.plus(3));
    },
  },
  "pass a held array to the other worker": {
    weight: 4,
    needs: hasTheirs,
    async run({ worker, other, key, theirs, theirView }) {
      using array = await worker.call("fetch", [theirs]);
      await other.call("keep", [key, array]);
      other.views.set(key, theirView.returned());
    },
  },
  "swap through a callback": {
    weight: 2,
    needs: ({ x, theirs }) => x && theirs,
    async run({ world, worker, key, x, xView, theirs, theirView }) {
      const swap = (array) => {
        keep(array);
        world.hold(array, theirView.returned());
        return x;
      };
      await worker.call("exchange", [key, theirs, swap]);
      worker.views.set(key, xView);
    },
  },
  "hold through a handle": {
    weight: 2,
    needs: hasOurs,
    async run({ world, worker, ours, x, xView }) {
      using handle = await worker.call("echo", [x, 0, 1], { result: "handle" });
      dispose(world.remove(ours));
      await world.check();
      world.hold(await worker.py.value(handle), xView);
    },
  },
  fail: {
    weight: 1,
    needs: hasOurs,
    run: async ({ worker, x }) => assert.equal((await failureOf(worker.call("fail", [x]))).type, "ValueError"),
  },
  cancel: {
    weight: 2,
    needs: hasOurs,
    async run({ worker, x }) {
      const controller = new AbortController();
      const failure = failureOf(worker.call("add", [x, 1], { signal: controller.signal }));
      controller.abort();
      assert.equal(await failure, controller.signal.reason);
    },
  },
};

const ofProcesses: Record<string, Step> = {
  fork: {
    weight: 2,
    needs: ({ worker }) => worker.children.size < MOST_CHILDREN,
    async run({ worker, key }) {
      await worker.call("fork", [key]);
      worker.children.set(key, inherit(worker.views));
    },
  },
  "write or drop in a child": {
    weight: 4,
    needs: ({ worker, child }) => worker.children.get(child)?.size,
    async run({ world, worker, child, salt }) {
      const views = worker.children.get(child)!;
      const key = world.random.pick([...views.keys()]);
      const isDropped = salt % 4 === 0;
      await worker.call("in_child", isDropped ? [child, "drop", key] : [child, "write", key, salt]);
      if (isDropped) views.delete(key);
      else views.get(key)!.write(salt);
    },
  },
  "end a child": {
    weight: 2,
    needs: hasChild,
    async run({ worker, child, coin }) {
      assert.equal(await worker.call("end_child", [child, coin]), coin ? -9 : 0);
      worker.children.delete(child);
    },
  },
  // Calls are on their way in both directions, and whichever results arrive must be right.
  kill: {
    weight: 1,
    needs: hasOurs,
    async run({ world, worker, slot, x, xView, salt }) {
      const calls = Array.from({ length: 8 }, (_, amount) => worker.call("add", [x, amount]));
      const outcomes = Promise.allSettled(calls);
      await calls[0];
      if (salt % 4 === 0) await worker.py.close();
      else process.kill(worker.py.pid, "SIGKILL");
      assert.match((await failureOf(worker.py.call("time:sleep", [60]))).code, /^ERR_WORKER_(EXITED|CLOSED)$/);
      await world.startWorker(slot);
      for (const [amount, outcome] of (await outcomes).entries()) {
        if (outcome.status === "rejected") continue;
        using result = outcome.value;
        assert.deepEqual(result.data, xView.plus(amount).values());
      }
    },
  },
};

export const STEPS = { ...inHost, ...inWorker, ...between, ...ofProcesses };

/** Keeps a check quick, and blocks turning over. */
export async function trim(world: World) {
  const { pick } = world.random;
  while (world.tensors.size > MOST_HELD) dispose(world.remove(pick([...world.tensors.keys()])));
  for (const worker of world.workers) {
    while (worker.views.size > MOST_HELD) {
      const key = pick([...worker.views.keys()]);
      await worker.call("drop", [key]);
      worker.views.delete(key);
    }
  }
}
