// @module-tag slow
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { connect } from "../../../src/index.js";
import { makeKeys, serve } from "../../remote/support.js";
import { conform } from "../suite.js";

conform({
  async start(onEnd) {
    const folder = mkdtempSync(join(tmpdir(), "tensorspan-test-"));
    onEnd(() => rmSync(folder, { recursive: true }));
    const { flags, keys } = await makeKeys(folder);
    const { address } = await serve(flags, onEnd);
    return await connect(address, { keys });
  },
  differences: { sharesMemory: false, endsProcess: false },
});
