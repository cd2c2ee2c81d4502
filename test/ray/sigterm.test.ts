import { test } from "vitest";
import { expectDrain } from "../endings/sigterm-support.js";
import { address } from "./support.js";

test("SIGTERM for Node and the gateway together lets Node drain", () => expectDrain({ ray: { address } }));
