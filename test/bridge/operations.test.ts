// @module-tag slow
// The operations with PyTorch's own objects. test/conformance has what every kind of worker does.
import { expect, test } from "vitest";
import { ellipsis, kwargs, scope, slice, Tensor, tensor } from "../../src/index.js";
import { expectRejection, start, useWorker } from "./support.js";

const w = useWorker("torch");

test("a module that keeps its results builds a graph, and gives numbers and shapes as values", () =>
  scope(async () => {
    const torch = await w.py.import("torch", { result: "handle" });
    const x = await torch.ones(2, 3, kwargs({ requires_grad: true }));
    const loss = await (await x.mul(2)).sum();
    await loss.backward();
    expect([await loss.item(), await x.shape, await x.requires_grad]).toEqual([12, [2, 3], true]);
    const row = await w.py.getitem(await x.grad, [0, slice(0, 2)]);
    expect(await row.tolist()).toEqual([2, 2]);
    const { values } = await x.max(1);
    const stacked = await w.py.eval`${torch}.stack(${[values, row]})`;
    expect((await w.py.value(stacked)).toArray()).toEqual([
      [1, 1],
      [2, 2],
    ]);
  }));

test("a Tensor that is in a graph is the original in an operation and in a template", () =>
  scope(async () => {
    const x = await w.lib.ones(2, kwargs({ requires_grad: true }));
    expect(x).toBeInstanceOf(Tensor);
    await w.py.eval`(${x} * 3).sum().backward()`;
    expect((await w.py.getattr(x, "grad")).toArray()).toEqual([3, 3]);
    expect(await w.py.isinstance(x, w.lib.Tensor)).toBe(true);
    await w.py.setattr(x, "grad", null);
    expect(await w.py.getattr(x, "grad")).toBeNull();
    await w.py.eval`${x}.requires_grad = False`;
    expect(await w.py.getattr(x, "requires_grad")).toBe(false);
    await expectRejection(w.py.setattr(await w.lib.ones(2), "requires_grad", true), "ERR_INVALID_ARGUMENT");
  }));

test("another worker refuses to assign to a Tensor in a graph, since it has only the numbers", async () => {
  await using other = await start({ arrays: "torch" });
  using layer = await w.lib.nn.Linear(1, 1);
  using weight = await w.py.value(layer.weight);
  using leaf = await w.lib.ones(2, kwargs({ requires_grad: true }));
  for (const x of [weight, leaf]) await expectRejection(other.setattr(x, "grad", null), "ERR_INVALID_ARGUMENT");
});

test("slices and an ellipsis index a tensor as they do in Python", () =>
  scope(async () => {
    const x = tensor([
      [1, 2],
      [3, 4],
      [5, 6],
    ]);
    for (const arrays of ["numpy", "torch"]) {
      expect((await w.py.getitem(x, [slice(0, 2), ellipsis, 1], { arrays })).toArray()).toEqual([2, 4]);
      expect((await w.py.getitem(x, [2, 0], { arrays })).shape).toEqual([2, 2]);
    }
  }));
