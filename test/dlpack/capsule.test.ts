import { createRequire } from "node:module";
import { beforeEach, expect, test } from "vitest";
import { empty, fromDLPack, stats, tensor, zeros } from "../../src/tensor/index.js";
import { collect, copiedBy, expectError, root } from "../support.js";

// Built from native/test/clients/peer_addon.c.
const peer = createRequire(import.meta.url)(`${root}build/peer_addon.node`);
const [OK, INVALID_ARGUMENT, CONSUMED] = [0, 1, 7];
const READ_ONLY = 1;
const produced = [
  [0, 1, 2],
  [3, 4, 5],
];

let deletionsBefore;
const deletions = () => peer.deletions() - deletionsBefore;
beforeEach(async () => {
  await collect();
  deletionsBefore = peer.deletions();
});

test("another addon writes into a view through either kind of capsule, once", () => {
  const t = tensor([1, 2, 3, 4]);
  const capsule = t.slice([null, null, -2]).toDLPack();
  expect([peer.negate(capsule), peer.negate(capsule)]).toEqual([OK, CONSUMED]);
  expectError(() => fromDLPack(capsule), "ERR_DLPACK", "already been consumed");

  const legacy = t.slice([0, 1]).toDLPack({ legacy: true });
  expect([peer.negate(legacy), peer.negateLegacy(legacy)]).toEqual([INVALID_ARGUMENT, OK]);
  expect(t.toArray()).toEqual([-1, -2, 3, -4]);
});

test("another addon's tensor arrives uncopied, and is deleted once, after its last view and typed array", async () => {
  let t;
  expect(copiedBy(() => (t = fromDLPack(peer.produce())))).toBe(0);
  expect([t.toArray(), t.isShared]).toEqual([produced, false]);
  const row = t.get(1);
  const holder = { data: row.data };
  holder.data[0] = 30;
  using shared = t.share();
  expect([shared.isShared, shared.data[3]]).toEqual([true, 30]);
  t.dispose();
  expect(deletions()).toBe(0);
  row.dispose();
  await collect();
  expect([deletions(), holder.data[0]]).toEqual([0, 30]);
  holder.data = undefined;
  await collect();
  expect(deletions()).toBe(1);
});

test("a read-only tensor can be read but gives no way to write", () => {
  using t = fromDLPack(peer.produce(READ_ONLY));
  expect([t.isReadOnly, t.toArray(), t.clone().isReadOnly]).toEqual([true, produced, false]);
  expect(fromDLPack(t.toDLPack()).isReadOnly).toBe(true);
  expectError(() => t.data, "ERR_UNSUPPORTED", "read-only");
  expectError(() => t.toDLPack({ legacy: true }), "ERR_DLPACK", "read-only");
});

test("misaligned data is a counted copy", () => {
  expect(copiedBy(() => expect(fromDLPack(peer.produce(0, 1)).toArray()).toEqual(produced))).toBe(24);
  expect(deletions()).toBe(1);
});

test("a refused capsule stays whole until the collector deletes it", async () => {
  expectError(() => fromDLPack(peer.produce(0, 0, 4)), "ERR_DLPACK", "4 lane");
  await collect();
  expect(deletions()).toBe(1);
});

test.each([false, true])("our own capsule outlives its tensor and is still shared memory (legacy: %s)", (legacy) => {
  const t = tensor([1n, 2n]);
  const capsule = t.toDLPack({ legacy });
  t.data[0] = 5n;
  t.dispose();
  zeros([2], { dtype: "int64" });
  const back = fromDLPack(capsule);
  expect([back.toArray(), back.isShared]).toEqual([[5n, 2n], true]);
});

test("anything else is refused, another addon's external too", () => {
  for (const value of [peer.unrelatedExternal(), {}, null, undefined, 8, zeros([1])]) {
    expectError(() => fromDLPack(value), "ERR_DLPACK", "a DLPack capsule");
    expect(peer.negate(value)).toBe(INVALID_ARGUMENT);
  }
});

test("100,000 capsules, of which half are consumed, leave nothing behind", async () => {
  await collect();
  const before = stats().liveBytes;
  let peak = 0;
  for (let i = 0; i < 100_000; i++) {
    const t = empty([16_384]);
    const capsule = t.toDLPack();
    t.dispose();
    if (i % 2) fromDLPack(capsule);
    if (i % 100 === 0) peak = Math.max(peak, stats().liveBytes);
  }
  // All of them together are 6.1 GiB.
  expect(peak).toBeLessThan(2 ** 30);
  await collect();
  expect(stats().liveBytes).toBe(before);
});
