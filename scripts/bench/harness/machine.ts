import { availableParallelism, cpus, release, totalmem, type } from "node:os";
import { execa } from "execa";
import { findPython } from "./packages.js";

export async function describeMachine(): Promise<string> {
  const { stdout: python } = await execa(await findPython(), ["--version"]);
  const memory = `${Math.round(totalmem() / 2 ** 30)} GiB of memory`;
  const system = `${type()} ${/^\d+\.\d+/.exec(release())?.[0] ?? ""}`;
  return `${availableParallelism()} cores (${cpus()[0]?.model}), ${memory}, ${system}, Node ${process.versions.node} and ${python}`;
}
