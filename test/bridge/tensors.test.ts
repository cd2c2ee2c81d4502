import { describe, expect, test } from "vitest";
import { empty, kwargs, stats, tensor, zeros } from "../../src/index.js";
import { bytesOf } from "../support.js";
import { expectRejection, useWorker } from "./support.js";

const w = useWorker("./arrays.py");
const as = (arrays) => kwargs({}, { arrays });
const copied = async () => stats().copiedBytes + (await w.py.stats()).copiedBytes;

describe("annotations", () => {
  test.each([
    ["float", "float"],
    ["'float'", "float"],
    ["O[float]", "float"],
    ["A[float, 'rate']", "float"],
    ["Rate", "float"],
    ["'float | NotImported'", "float"],
    ["int | float", "int"],
    ["int", "int"],
    ["'not valid ('", "int"],
  ])("a whole number for a parameter annotated %s is a %s", async (annotation, expected) => {
    using callee = await w.lib.annotated(annotation);
    expect(await callee(1)).toBe(expected);
  });

  test.each([
    ["torch.Tensor", "torch"],
    ["'torch.Tensor | None'", "torch"],
    ["O['torch.Tensor']", "torch"],
    ["'NotImported[Tensor]'", "torch"],
    ["torch.FloatTensor", "torch"],
    ["AnyTorch", "torch"],
    ["jax.Array", "jax"],
    ["npt.NDArray[np.float32]", "numpy"],
    ["tensorspan.Tensor", "tensorspan"],
  ])("a tensor for a parameter annotated %s is %s's, whatever the call says", async (annotation, expected) => {
    using callee = await w.lib.annotated(annotation);
    using x = tensor([1]);
    expect(await callee(x, as(expected === "torch" ? "jax" : "torch"))).toBe(expected);
  });

  test("apply at any depth, and to variadic and keyword parameters", async () => {
    using x = tensor([1]);
    using callee = await w.lib.annotated("dict[str, list[torch.Tensor | float]]");
    expect(await callee({ a: [x, 1] })).toEqual({ a: ["torch", "float"] });
    const kinds = await w.lib.variadic(1, 2, kwargs({ named: x, other: x }));
    expect(kinds).toEqual(["int", ["float"], "torch", { other: "jax" }]);
  });

  test("are read from constructors, methods, partials and a module's forward", async () => {
    using x = tensor([1]);
    using model = await w.lib.Annotations(1);
    expect([await model.rate, await model(x), await model.of_class(1)]).toEqual(["float", "torch", "float"]);
    expect([await model.method(1, x), await model.partial(x)].flat()).toEqual(["int", "torch", "int", "torch"]);
  });

  test("give way to the call's arrays where there are none, also for what a callback returns", async () => {
    using x = tensor([1]);
    expect([await w.lib.kind(x), await w.lib.kind([x], as("jax"))]).toEqual(["numpy", ["jax"]]);
    expect(await w.lib.evaluate("kind(x())", () => x, as("torch"))).toBe("torch");
  });
});

describe("dtypes", () => {
  const WIDE = ["int64", "uint64", "float64", "complex128"];
  const NOT_IN_TORCH = ["float8_e3m4", "float8_e4m3", "float8_e4m3b11fnuz"];
  const NOT_IN_JAX = [...WIDE, "complex32", "bcomplex32", "float8_e5m3fnu"];
  const OTHERS = `bool int8 int16 int32 uint8 uint16 uint32 float16 bfloat16 float32 complex64
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu`.split(/\s+/);

  test.each([...OTHERS, ...NOT_IN_JAX, ...NOT_IN_TORCH])(
    "%s is bit-exact in each library that has it",
    async (dtype) => {
      using x = empty([65536], { dtype });
      const bytes = bytesOf(x);
      // Every pattern of 8 and 16 bits, NaN payloads included.
      for (let i = 0; i < bytes.length; i++) bytes[i] = dtype === "bool" ? i & 1 : i % 2 ? i >> 9 : i >> 1;
      for (const arrays of ["numpy", "torch", "jax"]) {
        if ((arrays === "jax" && NOT_IN_JAX.includes(dtype)) || (arrays === "torch" && NOT_IN_TORCH.includes(dtype))) {
          await expectRejection(w.lib.describe(x, as(arrays)), "ERR_DTYPE", dtype);
          continue;
        }
        const [library, name] = await w.lib.describe(x, as(arrays));
        using copy = await w.lib.evaluate(arrays === "torch" ? "x.clone()" : "x.copy()", x, as(arrays));
        expect([library, name, copy.dtype]).toEqual([arrays, dtype, dtype]);
        expect(bytesOf(copy).equals(bytes)).toBe(true);
      }
    },
  );
});

test.each(["complex32", "bcomplex32", "float8_e5m3fnu"])("PyTorch's writes reach a reversed %s", async (dtype) => {
  using x = tensor([1, 2, 4], { dtype });
  using reversed = x.slice([null, null, -1]);
  await w.lib.evaluate("x[0].copy_(x[1]) is None", reversed, as("torch"));
  expect(x.astype("float32").toArray()).toEqual([1, 2, 2]);
});

describe("layouts", () => {
  test.each([
    ["np.arange(4).reshape(2, 2)[:, ::-1] * 1.0", "[[1,0],[3,2]]"],
    ["np.arange(4.0).reshape(2, 2)[:, ::-1]", "[[1,0],[3,2]]"],
    ["x[:, ::-1]", "[[2,1],[4,3]]"],
    ["x[::-1, :1]", "[[3],[1]]"],
    ["x.T", "[[1,3],[2,4]]"],
    ["torch.arange(4.0).reshape(2, 2).T", "[[0,2],[1,3]]"],
    ["torch.ones(1).expand(2, 2)", "[[1,1],[1,1]]"],
    ["np.broadcast_to(np.float32(2), (2,))", "[2,2]"],
    ["torch.tensor(3.0)", "3"],
    ["np.array(3.0)", "3"],
    ["torch.empty(2, 0)", "[[],[]]"],
    ["np.array([1, 2], '>f4')", "[1,2]"],
    ["np.frombuffer(b'a' + np.float32(7).tobytes(), np.float32, offset=1)", "[7]"],
    ["np.array([(1, 2), (3, 4)], 'u1,f4')['f1']", "[2,4]"],
    ["torch.ones(2, requires_grad=True) * 2", "[2,2]"],
    ["torch.tensor([1 + 2j]).conj().imag", "[-2]"],
    ["jax.numpy.arange(2.0)", "[0,1]"],
    ["Foreign()", "[0,1,2]"],
  ])("%s has the right values, also when sent back to each library", async (source, expected) => {
    using x = tensor([1, 2, 3, 4], { shape: [2, 2] });
    using result = await w.lib.evaluate(source, x);
    expect(JSON.stringify(result.toArray())).toBe(expected);
    for (const arrays of result.dtype === "float32" ? ["numpy", "torch", "jax"] : ["numpy", "torch"]) {
      expect(JSON.stringify(await w.lib.evaluate("x.tolist()", result, as(arrays)))).toBe(expected);
    }
  });

  test("a conjugated tensor keeps its sign, also when sent back", async () => {
    using result = await w.lib.evaluate("torch.tensor([1 + 2j]).conj()");
    expect([...result.data]).toEqual([1, -2]);
    expect(await w.lib.evaluate("x.imag.tolist()", result, as("torch"))).toEqual([-2]);
  });

  test.each([
    ["np.zeros(1, ml_dtypes.int4)", "ERR_DTYPE"],
    ["torch.ones(2, 2).to_sparse(1)", "ERR_UNSUPPORTED"],
    ["torch.ones(1, device='meta')", "ERR_UNSUPPORTED"],
  ])("%s is a handle among the values that cross, and py.value says why", async (source, code) => {
    const { a, b } = await w.lib.evaluate(`{'a': ${source}, 'b': 1}`);
    expect([String(a), b]).toEqual([expect.stringMatching(/^\[Python \w+\]$/), 1]);
    await expectRejection(w.py.value(a), code, "has no JavaScript value: ");
    w.py.release(a);
    expect(await w.lib.evaluate("1")).toBe(1);
  });
});

describe.each([4, 4 * 2 ** 20])("who sees a write, with %i floats", (size) => {
  test.each(["numpy", "torch"])("a shared tensor and its returned views are one memory with %s", async (arrays) => {
    using x = zeros([size]);
    const before = await copied();
    using tail = await w.lib.evaluate("remember(x)[1:]", x, as(arrays));
    await w.lib.evaluate("kept[0].__setitem__(1, 5)");
    tail.data[1] = 6;
    expect([x.data[1], x.data[2], tail.data[0], await w.lib.evaluate("float(kept[0][2])")]).toEqual([5, 6, 5, 6]);
    expect(await copied()).toBe(before);
  });

  test("an array from tensorspan.zeros is shared too", async () => {
    using x = await w.lib.shared_zeros(size);
    await w.lib.evaluate("kept[0].fill(3)");
    expect(x.data[size - 1]).toBe(3);
  });

  test.each(["np", "torch"])("any other %s array is a value, whose aliases stay aliases", async (library) => {
    const before = await copied();
    const [whole, tail] = await w.lib.evaluate(
      `remember(${library}.zeros(x, dtype=${library}.float32)), kept[0][1:]`,
      size,
    );
    expect((await copied()) - before).toBe(4 * size);
    await w.lib.evaluate("kept[0].__setitem__(0, 5)");
    tail.data[0] = 6;
    expect([whole.data[0], whole.data[1], await w.lib.evaluate("float(kept[0][1])")]).toEqual([0, 6, 0]);
  });
});

test("an optimizer built and stepped from TypeScript changes the model's own weights", async () => {
  const torch = await w.py.import("torch");
  using model = await torch.nn.Linear(2, 1);
  using optimizer = await torch.optim.Adam(await model.parameters(), kwargs({ lr: 0.5 }));
  using before = await w.py.value(model.weight);
  using output = await model(tensor([[1, 1]]), kwargs({}, { result: "handle" }));
  await output.backward();
  await optimizer.step();
  using after = await w.py.value(model.weight);
  expect(after.data[0]).toBeCloseTo(before.data[0] - 0.5, 4);
  expect(String(await model.weight)).toBe("[Python Parameter]");
  expect((await model.state_dict()).weight.toArray()).toEqual(after.toArray());
});
