import { inspect } from "node:util";
import { expect, test } from "vitest";
import {
  convert,
  createWriter,
  dispose,
  float,
  load,
  open,
  PythonObject,
  save,
  scope,
  tensor,
  tuple,
} from "../../src/index.js";
import { useWorker } from "../bridge/support.js";
import { expectError } from "../support.js";
import { fileURLToPath } from "node:url";
import { EXTENSIONS, expectRejection, pathTo } from "./support.js";

const w = useWorker(fileURLToPath(new URL("peer.py", import.meta.url)));
const repr = (value) => w.py.call("builtins:repr", [value]);

test.each([...EXTENSIONS, "gguf"])("keeps a Python object and its tensors in .%s, and on from there", async (kind) => {
  const [path, next] = [pathTo(`a.${kind}`), pathTo("b.safetensors")];
  const dtype = new PythonObject("torch.float32");
  const model = new PythonObject("my.Model", { args: [], state: { w: tensor([1, 2]) }, usesNew: true });
  await save(path, { model, byType: new Map([[dtype, 1]]) }, { metadata: { dtype } });
  await convert(path, next);
  using checkpoint = await open(next);
  expect([checkpoint.names, checkpoint.metadata]).toStrictEqual([["model.state.w"], { dtype }]);
  const loaded: any = await load(next);
  expect(loaded.model).toBeInstanceOf(PythonObject);
  expect(loaded.model).toMatchObject({ name: "my.Model", args: [], kwargs: null, usesNew: true });
  expect(loaded.model.state.w.toArray()).toEqual([1, 2]);
  expect([...loaded.byType]).toStrictEqual([[dtype, 1]]);
});

test("saving a loaded Python object again keeps its whole floats", async () => {
  const path = pathTo("a.safetensors");
  await save(path, new PythonObject("a.B", { args: [float(1)], state: float(2) }));
  await save(path, await load(path));
  expect(await repr(await w.py.call("tensorspan:load", [path], { result: "handle" }))).toBe(
    "tensorspan.PythonObject('a.B', args=(1.0,), state=2.0)",
  );
});

test("a Python object stays a record in a worker, and comes back as one", async () => {
  const sent = new PythonObject("builtins.int", { args: tuple("7"), items: [tensor([3])] });
  expect(await repr(sent)).toBe(
    "tensorspan.PythonObject('builtins.int', args=('7',), items=[array([3.], dtype=float32)])",
  );
  const [back]: any = await w.py.call("builtins:list", [[sent]]);
  expect(back).toBeInstanceOf(PythonObject);
  expect([back.name, back.args, back.items[0].toArray()]).toEqual(["builtins.int", ["7"], [3]]);
});

test("scope and dispose reach the tensors in a Python object", () => {
  const kept: any = scope(() => new PythonObject("a.B", { state: { x: tensor([1]) } }));
  expect(kept.state.x.toArray()).toEqual([1]);
  dispose([kept]);
  expectError(() => kept.state.x.toArray(), "ERR_DISPOSED");
});

test("prints a Python object's name as text, and only the fields that it has", () => {
  expect(inspect(new PythonObject("a.\x1bB", { state: { lr: 0.1 } }))).toBe(
    "PythonObject('a.\\x1BB') { state: { lr: 0.1 } }",
  );
});

test("names the field of a Python object that has the wrong type", async () => {
  const bad = new PythonObject("a.B", { kwargs: [1] as any });
  await expectRejection(save(pathTo("a.zt"), { bad }), "ERR_VALUE", /value\.bad\.kwargs: it must be null or a plain/);
});

test("torch loads a .pt file that was saved or streamed from TypeScript", async () => {
  const [saved, streamed] = [pathTo("a.pt"), pathTo("b.bin")];
  const dtype = new PythonObject("torch.float16");
  await save(saved, { w: tensor([[1, 2]]).t(), state: new Map([[0, tuple(float(1), 2n ** 70n)]]), dtype });
  const writer = await createWriter(streamed);
  await writer.add("x", tensor([3], { dtype: "int64" }));
  await writer.finish();
  const inTorch = async (path) =>
    repr(await w.py.call("torch:load", [path], { kwargs: { weights_only: true, mmap: true }, result: "handle" }));
  expect((await inTorch(saved)).replaceAll(/\s+/g, " ")).toBe(
    `{'w': tensor([[1.], [2.]]), 'state': {0: (1.0, ${2n ** 70n})}, 'dtype': torch.float16}`,
  );
  expect(await inTorch(streamed)).toBe("{'x': tensor([3])}");
});
