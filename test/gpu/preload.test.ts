import { expect, test } from "vitest";
import { model, start } from "../preload/support.js";
import { hardwareTest, takeViolations } from "./support.js";

const LOAD = `import ctypes, os
driver = ctypes.CDLL(os.environ.get("TENSORSPAN_CUDA_LIBRARY", "libcuda.so.1"))
start = lambda: driver.cuInit(0)
`;

test("a pool refuses to preload a module that has started CUDA", async () => {
  await expect(start(model(`${LOAD}start()`))).rejects.toMatchObject({
    code: "ERR_UNSUPPORTED",
    message: expect.stringContaining('"./model.py", since importing it started CUDA'),
  });
});

test("each worker can start CUDA when the preloaded module has only loaded the driver", async () => {
  expect(await (await start(model(LOAD))).each("./model.py:start")).toEqual([0, 0]);
  // The template learns that CUDA has not started from the error that this call gives.
  expect(takeViolations().filter((line) => !line.startsWith("cuDeviceGetCount: cuInit has not"))).toEqual([]);
});

hardwareTest("a preloaded module may ask PyTorch whether there is a GPU", async () => {
  const source = "import torch\nassert torch.cuda.is_available()\nuse = lambda: torch.ones(2).cuda().sum().item()";
  expect(await (await start(model(source))).each("./model.py:use")).toEqual([2, 2]);
});
