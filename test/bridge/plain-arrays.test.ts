// @module-tag slow
// The fast path has shortcuts for NumPy's and PyTorch's own arrays. A worker on ZeroMQ has none, so it is the oracle.
import { afterAll, beforeAll, expect, test } from "vitest";
import { kwargs, scope, spawn, Tensor, tensor } from "../../src/index.js";
import { python } from "../support.js";

let workers;
let libs;
beforeAll(async () => {
  const cwd = new URL("fixtures/", import.meta.url);
  workers = await Promise.all((["ring", "zeromq"] as const).map((transport) => spawn({ python, cwd, transport })));
  libs = await Promise.all(workers.map((py) => py.import("./plain_arrays.py")));
  // A class or a library takes the shortcut only once it has been met.
  for (const lib of libs) await scope(() => lib.meet(tensor([1]), tensor([1])));
}, 60_000);
afterAll(() => Promise.all(workers.map((py) => py.close())));

async function expectAlike(run) {
  const [fast, general] = await Promise.all(libs.map((lib) => scope(() => run(lib)).catch(String)));
  expect(fast).toEqual(general);
  return fast;
}

test.each([
  "np.arange(6.0).reshape(2, 3).T",
  "np.arange(6)[::-2]",
  "np.arange(3, dtype='>i4')",
  "np.frombuffer(bytes(range(9)), 'f4', 2, 1)",
  "np.zeros(2, [('a', 'u1'), ('b', 'f4')])['b']",
  "np.broadcast_to(1.5, (2, 2))",
  "np.ones(2, ml_dtypes.bfloat16)",
  "np.ones(2, np.longdouble)",
  "np.array(['a'])",
  "np.array(True)",
  "np.zeros((0, 2))",
  "torch.arange(6).view(2, 3).T",
  "torch.ones(2, dtype=torch.bfloat16)",
  "torch.ones(2, requires_grad=True) * 2",
  "torch.tensor([1 + 2j]).conj()",
  "torch.tensor([1 + 2j]).conj().imag",
  "torch.eye(2).to_sparse()",
  "torch.eye(2).to_sparse_csr()",
  "torch.ones(2).to_mkldnn()",
  "torch.nested.nested_tensor([torch.ones(1), torch.ones(1)])",
  "torch.quantize_per_tensor(torch.ones(2), 0.5, 0, torch.qint8)",
  "torch.ones(2, device='meta')",
])("%s comes back, and goes back again, as on the general path", async (source) => {
  const outcome = await expectAlike(async (lib) => {
    const { one, again } = await lib.twice(source);
    const contents = one instanceof Tensor ? [one.dtype, one.shape, one.toArray()] : typeof one;
    return [contents, one instanceof Tensor && one === again, await lib.plain(one), await lib.for_torch(one)];
  });
  expect(outcome).toHaveLength(4);
});

test.each(["float32", "bfloat16", "float8_e3m4"] as const)("%s arrives as on the general path", async (dtype) => {
  using x = tensor([1, 2], { dtype });
  using reversed = await libs[0].reverse(x);
  expect(reversed.strides).toEqual([-1]);
  for (const name of ["plain", "for_numpy", "for_torch", "for_bytes"]) {
    for (const given of [x, reversed]) {
      await expectAlike((lib) => lib[name](given));
      await expectAlike((lib) => lib[name](given, kwargs({}, { arrays: "torch" })));
    }
  }
});

test("a tensor that is given twice is one array for each library", async () => {
  using x = tensor([1]);
  expect(await expectAlike((lib) => lib.are_same(x, [x], x))).toEqual([true, false]);
});
