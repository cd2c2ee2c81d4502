// The driver leaves out waits that tensorspan asks for, which is the same as tensorspan forgetting them.
import { describe, expect, it } from "vitest";
import { runProgram } from "../../support.js";
import { driverEnv, onHardware, takeViolations } from "../support.js";

/**
 * Longer than the ring of staging buffers. Both tensors are held to the end: were the source collected, the result could
 * take its block and have the right values with no copy at all, and freeing the device's memory would run the pending work.
 */
const ROUND_TRIP = `
  const source = T.tensor(new Int32Array(5 << 20).map((_, i) => i));
  const onDevice = await source.toDevice("cuda:0");
  const back = await onDevice.toDevice("cpu");
  console.log(back.data.every((value, i) => value === i));
  T.dispose([source, onDevice]);`;

/** The second tensor fits only once the first one's memory has gone back to the driver. */
const FREE_AND_ALLOCATE = `
  T.zeros([32 << 20], { dtype: "uint8", device: "cuda:0" }).dispose();
  console.log(T.empty([48 << 20], { dtype: "uint8", device: "cuda:0" }).size);`;

const STAGED = "attribute 99 0";
const SMALL_DEVICE = `memory ${64 << 20}`;

describe.skipIf(onHardware)("the test driver, under tensorspan", () => {
  it("passes both programs while every wait is made", async () => {
    expect(await runProgram(ROUND_TRIP, driverEnv(STAGED))).toBe(true);
    expect(await runProgram(FREE_AND_ALLOCATE, driverEnv(SMALL_DEVICE))).toBe(48 << 20);
  });

  it("changes values when a staging buffer is refilled without a wait", async () => {
    expect(await runProgram(ROUND_TRIP, driverEnv(STAGED, "drop cuEventSynchronize"))).toBe(false);
    takeViolations();
  });

  it("changes values when a transfer settles without a wait", async () => {
    expect(await runProgram(ROUND_TRIP, driverEnv("drop cuStreamSynchronize"))).toBe(false);
    takeViolations();
  });

  it("reports memory that is freed before its work has run", async () => {
    await runProgram(FREE_AND_ALLOCATE, driverEnv(SMALL_DEVICE, "drop cuStreamSynchronize", "drop cuCtxSynchronize"));
    expect(takeViolations()).toEqual([expect.stringContaining("cuMemUnmap: work on this memory is still pending")]);
  });
});
