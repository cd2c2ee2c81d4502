// The other suites prove nothing here unless the binaries are instrumented and a worker's fault leaves a report.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it } from "vitest";
import { start, temporaryFolder } from "../process/support.js";

it("runs the instrumented addon and extension", async () => {
  const { py } = await start();
  for (const [pid, name] of [
    [process.pid, /\/.*\/tensorspan\.node$/m],
    [py.pid, /\/.*\/_native\.abi3\.so$/m],
  ]) {
    const binary = readFileSync(name.exec(readFileSync(`/proc/${pid}/maps`, "utf8"))[0]);
    expect([binary.includes("__asan_report_load"), binary.includes("__ubsan_handle_")]).toEqual([true, true]);
  }
});

it.each(["read_past_the_end", "read_after_free"])("reports a worker's %s of pool memory", async (fault) => {
  const folder = temporaryFolder();
  const apart = (name) => `${process.env[name]}:log_path="${folder}/report":symbolize=0`;
  const { py } = await start({ env: { ASAN_OPTIONS: apart("ASAN_OPTIONS"), UBSAN_OPTIONS: apart("UBSAN_OPTIONS") } });
  const faults = await py.import(fileURLToPath(new URL("faults.py", import.meta.url)));
  await expect(faults[fault]()).rejects.toMatchObject({ code: "ERR_WORKER_EXITED" });
  expect(readFileSync(join(folder, readdirSync(folder)[0]), "utf8")).toContain("use-after-poison");
});
