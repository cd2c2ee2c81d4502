// A sample names machines and servers that the reader would have. Each is replaced by one that the test starts.
import { randomUUID } from "node:crypto";
import type { Block } from "./markdown.js";

/** Stands for a kernel's id, and for a name that a program outside the tests may be serving. */
export const UNIQUE = randomUUID();

const STAND_INS = {
  "tcp://0.0.0.0:7347": "tcp://127.0.0.1:0",
  '"tcp://gpu-box:7347"': "process.env.SAMPLE_SERVER!",
  '"10.0.0.5:6379"': "process.env.RAY_ADDRESS!",
  'init_method="tcp://127.0.0.1:29500"': 'store=dist.FileStore("ranks", size)',
  '"https://models.example.com/gpt2/model.safetensors"': "process.env.SAMPLE_CHECKPOINT_URL!",
  '"s3://models/gpt2/model.safetensors"': '"model.safetensors"',
  '"trainer"': `"${UNIQUE}"`,
  "3f2a9c1e-...": UNIQUE,
  '"pyodide", packages: ["numpy"]': '"pyodide", packages: [process.env.SAMPLE_NUMPY_WHEEL!]',
  // A loaded machine can take longer than the default to compile the interpreter.
  'runtime: "pyodide"': 'startTimeout: Infinity, runtime: "pyodide"',
};
const REACHES_OUT =
  /\w+:\/\/(?!127\.0\.0\.1:0\b)|\baddress: ["'`]|\bpackages: \[["'`]|\bconnect\(["'`](?!(kernel-)?ID)/;

export function withStandIns(block: Block): Block {
  const code = Object.entries(STAND_INS).reduce((text, [from, to]) => text.replaceAll(from, to), block.code);
  const line = code.split("\n").find((each) => REACHES_OUT.test(each.replaceAll(UNIQUE, "ID")));
  if (line) throw new Error(`${block.page}:${block.line} could reach beyond the test. Add a stand-in for: ${line}`);
  return { ...block, code };
}
