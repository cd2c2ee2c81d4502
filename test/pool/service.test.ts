import { test } from "vitest";
import { expectRejection } from "../bridge/support.js";
import { testService } from "./service.js";
import { localPool } from "./service-support.js";

testService(localPool);

test.each([
  [{ restart: "some" }, "ERR_INVALID_ARGUMENT"],
  [{ overlap: 1 }, "ERR_INVALID_ARGUMENT"],
  [{ restart: "all", maxCalls: 5 }, "ERR_UNSUPPORTED"],
])("the options %o are refused", (options, code) => expectRejection(localPool(options), code));
