// What must be as it was when the package was imported, for code that loads later, inside some user's call.
import { AsyncResource } from "node:async_hooks";
// oxlint-disable import/no-unassigned-import
// Test runners replace timers with fakes. The first import of a built-in module fixes its exports for every later one.
import "node:timers/promises";
import "./event-loop.js";

/** An async context that is in no scope and no request of the user's. */
export const outsideScopes: AsyncResource = new AsyncResource("tensorspan");
