import { expect, it } from "vitest";
import { ones, scope } from "../../src/index.js";
import { eventually, gate, start } from "./support.js";

it("keeps a forked child away from its parent's pool and from Node", async () => {
  const { py, jobs } = await start();
  using made = await jobs.keep_filled(1 << 18, 5);
  using sent = ones([1 << 18]);
  let wasCalled = false;
  expect(await jobs.fork_and_misbehave(sent, () => (wasCalled = true))).toBe(0);
  using fresh = await py.call("tensorspan:zeros", [1 << 18]);
  expect([made, sent, fresh].map((x) => [...new Set(x.data)])).toEqual([[5], [1], [0]]);
  expect(wasCalled).toBe(false);
});

it("ends a child that leaves the call with the status that a script would have, and sends no second answer", async () => {
  const { jobs, stderr } = await start();
  const codes: number[] = [];
  for (const how of ["return", null, 0, 3, "raise"]) codes.push(await jobs.fork_and(how));
  expect(codes).toEqual([0, 0, 0, 3, 1]);
  expect(stderr.text).toContain("ValueError: raised in the child");
});

it("reuses no block that a child can see until the child has ended", async () => {
  const { py, jobs, stdout } = await start();
  const { path, open } = gate();
  await scope(() => jobs.keep(ones([1 << 18])));
  const child = await jobs.fork_reader(path);
  await stdout.shows("forked");
  await jobs.kept.clear();
  for (let i = 0; i < 4; i++) await scope(async () => void (await jobs.echo(ones([1 << 18]))).data.fill(9));
  open();
  expect(await jobs.exit_code(child)).toBe(0);
  await eventually(async () => expect((await py.stats()).liveBytes).toBe(0));
});
