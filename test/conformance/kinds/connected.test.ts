import { fileURLToPath } from "node:url";
import { connect } from "../../../src/index.js";
import { freshName, startPython } from "../../connect/support.js";
import { fixtures } from "../kind.js";
import { conform } from "../suite.js";

const SERVER = `
import os, sys, tensorspan
os.chdir(sys.argv[1])
tensorspan.serve(sys.argv[2])
print("serving", flush=True)
os.read(0, 1)
`;

conform({
  async start(onEnd) {
    const name = freshName();
    await startPython(["-c", SERVER, fileURLToPath(fixtures), name], onEnd);
    return await connect(name);
  },
  differences: { interruptsSleep: false, usesMainGlobals: true, endsProcess: false },
});
