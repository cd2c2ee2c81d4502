import { reportFailure } from "./failure.js";
import { watchStreams } from "./output.js";
import { program } from "./program.js";

watchStreams();
try {
  await program.parseAsync();
} catch (error) {
  process.exitCode = reportFailure(error, process.argv.includes("--json"));
}
