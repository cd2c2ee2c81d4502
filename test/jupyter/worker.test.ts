import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { tensor } from "../../src/index.js";
import { expectRejection, useWorker } from "../bridge/support.js";

const shared = useWorker(fileURLToPath(new URL("fixtures/rich.py", import.meta.url)));

describe("mimeBundle", () => {
  test("has each representation as a notebook file would, and needs no IPython", async () => {
    const { py, lib } = shared;
    expect(await py.mimeBundle(lib.every)).toEqual({
      "text/html": "<b>é</b>",
      "image/png": "iVBOR/8=",
      "image/svg+xml": "<svg/>",
      "application/json": { x: [0, 1] },
      "text/plain": "Rich()",
    });
    expect(await py.call("builtins:eval", ["'IPython' in __import__('sys').modules"])).toBe(false);
  });

  test("prefers _repr_mimebundle_, and displays in a JavaScript kernel", async () => {
    const bundle = await shared.py.mimeBundle(shared.lib.bundled);
    const expected = {
      "text/html": "first",
      "text/plain": "plain",
      "application/vnd.chart+json": { a: [1] },
      "text/latex": "$x$",
    };
    expect(bundle[Symbol.for("Jupyter.display")]()).toEqual(expected);
    expect(Object.getPrototypeOf(bundle)).toBe(Object.prototype);
  });

  test("has JSON that a kernel can serialize, however large its integers", async () => {
    const source = "type('Ids', (), {'_repr_json_': lambda _: [2**53 - 1, 2**60]})()";
    using ids = await shared.py.call("builtins:eval", [source]);
    const bundle = await shared.py.mimeBundle(ids);
    expect(JSON.parse(JSON.stringify(bundle))["application/json"]).toEqual([2 ** 53 - 1, 2 ** 60]);
  });

  test("gives only text for a class and for a mock", async () => {
    const { py, lib } = shared;
    for (const plain of [lib.kind, lib.mock]) expect(Object.keys(await py.mimeBundle(plain))).toEqual(["text/plain"]);
  });

  test("draws a matplotlib figure, also from its axes", async () => {
    const { py, lib } = shared;
    using figure = await lib.plot([1, 3, 2]);
    const { "image/png": image } = await py.mimeBundle(figure);
    expect(Buffer.from(image, "base64").toString("latin1", 0, 4)).toBe("\x89PNG");
    expect((await py.mimeBundle(await figure.gca()))["image/png"]).toBe(image);
  });

  test("names what is wrong with a representation", async () => {
    const { py, lib } = shared;
    await expectRejection(py.mimeBundle(lib.raising), "ERR_PYTHON", /no table/);
    await expectRejection(py.mimeBundle(lib.mistyped), "ERR_VALUE", /text\/html of a Rich: it is a int/);
    await expectRejection(py.mimeBundle(lib.no_dict), "ERR_VALUE", /no dict of MIME types/);
    await expectRejection(py.mimeBundle("text"), "ERR_INVALID_ARGUMENT", /a handle/);
  });
});

describe("variables", () => {
  test("are those of exec and eval in a spawned worker", async () => {
    const { py } = shared;
    using x = tensor([1, 2]);
    await py.set("x", x);
    await py.call("builtins:exec", ["x += 1; total = float(x.sum())"]);
    expect([x.toArray(), await py.get("total")]).toEqual([[2, 3], 5]);
  });

  test("refuse a name that is missing or is no identifier", async () => {
    const { py } = shared;
    expect(await expectRejection(py.get("absent"), "ERR_PYTHON")).toMatchObject({ type: "NameError" });
    await expectRejection(py.get("x.shape"), "ERR_INVALID_ARGUMENT", /identifier/);
    await expectRejection(py.set("class", 1), "ERR_INVALID_ARGUMENT", /identifier/);
    await expectRejection(py.get("x", { kwargs: {} }), "ERR_INVALID_ARGUMENT", /kwargs/);
  });

  test("lists every library's arrays without copying them", async () => {
    const { py } = shared;
    const code = `
import numpy, scipy.sparse, tensorspan, torch
x = numpy.broadcast_to(numpy.float16(1), (10**6, 10**6))
weight = torch.nn.Parameter(torch.empty(2, 3, dtype=torch.bfloat16, device="meta"))
unshaped = torch.nn.UninitializedParameter()
sparse = scipy.sparse.eye_array(4)
packed = tensorspan.quantize(numpy.ones((2, 32), "float32"), "q8_0")
_private = x`;
    await py.call("builtins:exec", [code]);
    const { copies } = await py.stats();
    expect(await py.tensors()).toEqual([
      { name: "x", shape: [1e6, 1e6], dtype: "float16", device: "cpu", library: "numpy" },
      { name: "weight", shape: [2, 3], dtype: "bfloat16", device: "meta", library: "torch" },
      { name: "sparse", shape: [4, 4], dtype: "float64", device: "cpu", library: "scipy" },
      { name: "packed", shape: [2, 32], dtype: "q8_0", device: "cpu", library: "tensorspan" },
    ]);
    expect(await py.stats()).toMatchObject({ copies });
  });
});
