import { expect, onTestFinished, test } from "vitest";
import { dispose, ones, spawn, stats, zeros } from "../../src/index.js";
import { features } from "../features.js";
import { eventually, host } from "../process/support.js";
import { python } from "../support.js";
import { collect } from "../support.js";
import { freshName } from "./support.js";

const SIZE = 1 << 16;

test("keeps what a worker's host and client got through it, once that worker is killed", async ({ skip }) => {
  const name = freshName();
  const py = await spawn({ python });
  onTestFinished(() => py.close());
  const { liveBytes } = stats();
  const hosts = ones([SIZE]);
  await py.set("hosts", hosts);
  hosts.dispose();
  // Reading `first` announces the worker's segment to its host.
  const program = `import __main__, tensorspan
first, made = tensorspan.zeros(${SIZE}), tensorspan.zeros(${SIZE})
made += 2
kept = __main__.kept = {"made": made, "hosts": hosts}
tensorspan.serve("${name}")`;
  await py.call("builtins:exec", [program]);
  const first = await py.get("first");

  const { child, stdout } = host(
    `const py = await T.connect("${name}");
     const { made, hosts } = await py.get("kept");
     await py.setitem((await py.import("__main__")).kept, "clients", T.ones([${SIZE}]));
     const alive = setInterval(() => {}, 1000);
     process.once("SIGUSR2", async () => {
       await py.close();
       await new Promise((resolve) => setTimeout(resolve, 100));
       T.dispose(Array.from({ length: 8 }, () => T.zeros([${SIZE}])));
       console.log("least", Math.min(...made.data), Math.min(...hosts.data), "end");
       clearInterval(alive);
     });
     console.log("ready");`,
  );
  await stdout.shows("ready");
  const clients = await py.call("builtins:eval", ["kept['clients']"]);
  process.kill(py.pid, "SIGKILL");
  await py.close();
  dispose(Array.from({ length: 8 }, () => zeros([SIZE])));
  child.kill("SIGUSR2");
  expect((await child).stdout).toContain("least 2 1 end");
  expect(Math.min(...clients.data)).toBe(1);
  dispose([first, clients]);
  skip(!features.rangeLocks, "Only range locks tell when the last receiver has let go.");
  await collect();
  await eventually(() => expect(stats().liveBytes).toBe(liveBytes));
});
