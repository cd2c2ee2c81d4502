import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { python } from "../support.js";
import { address, rayPool } from "./support.js";

const patiently = { timeout: 60_000 };

/** How many cluster heads run in the rig's PID namespace. */
function countHeads() {
  return readdirSync("/proc").filter((pid) => {
    try {
      return readFileSync(`/proc/${pid}/comm`, "utf8") === "gcs_server\n";
    } catch {
      return false;
    }
  }).length;
}

test('"auto" finds the cluster on this machine, and waitForNodes waits for a node to join it', async () => {
  const ray = { address: "auto", resources: { CPU: 0, third: 1 }, waitForNodes: true };
  const starting = rayPool({ ray, env: { RAY_ADDRESS: undefined } });
  starting.catch(() => {});
  {
    await using observer = await rayPool();
    await expect.poll(() => observer.call("./jobs.py:unplaced"), patiently).toContainEqual({ third: 1 });
  }
  const options = [`--address=${address}`, "--num-cpus=0", `--object-store-memory=${80 << 20}`];
  const command = ["-m", "ray.scripts.scripts", "start", "--block", "--disable-usage-stats", ...options];
  const node = spawn(python, [...command, '--resources={"third": 1}'], { stdio: "ignore" });
  const exited = once(node, "exit");
  onTestFinished(async () => {
    node.kill();
    await exited;
  });
  await using workers = await starting;
  expect(await workers.call("ray:cluster_resources")).toMatchObject({ first: 8, third: 1 });
});

test('"local" starts a cluster that ends with the pool', async () => {
  {
    await using workers = await rayPool({ ray: { address: "local" } });
    expect(await workers.call("ray:cluster_resources")).not.toHaveProperty("first");
    expect(countHeads()).toBe(2);
  }
  await expect.poll(countHeads, patiently).toBe(1);
});
