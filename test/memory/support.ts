import { scope } from "../../src/index.js";

/** Runs `work`, and disposes every tensor that it made or returned. */
export function discarding(work) {
  return scope(async () => {
    await work();
  });
}
