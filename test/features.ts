import { addon } from "../src/native/addon.js";

/** What the backend of native/core/os can do. A test of one of these runs with `test.runIf(features.NAME)`. */
export const features = addon.systemFeatures();
