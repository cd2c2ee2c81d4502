// The buffer behind a tensor's `data` keeps its memory until V8 frees it. This file picks the moments to ask for that.
import { AsyncResource } from "node:async_hooks";
import { setInterval, clearInterval } from "node:timers";
import { addon } from "../native/addon.js";
import type { TensorId } from "../native/ids.js";

const REST_MS = 500;

/** A timer that started in a request's async context would keep that context alive. */
const outsideRequests = new AsyncResource("tensorspan:collector");

let isDue = false;
let isAtRest = false;
let timer: NodeJS.Timeout | undefined;

function checkForRest(): void {
  if (isAtRest && !addon.collectAtRest()) {
    clearInterval(timer);
    timer = undefined;
  }
  isAtRest = true;
}

/** Releases a tensor whose `data` has been taken. */
export function releaseLeavingBuffer(id: TensorId): void {
  isDue = addon.tensorReleaseLeavingBuffer(id);
  isAtRest = false;
  timer ??= outsideRequests.runInAsyncScope(() => setInterval(checkForRest, REST_MS).unref());
}

/** Call this for a moment at which this thread would only wait, as when a call has just been sent. */
export function collectBuffersIfDue(): void {
  if (!isDue) return;
  isDue = false;
  addon.collectIfDue();
}
