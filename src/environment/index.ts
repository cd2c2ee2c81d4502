export type { Interpreter } from "./discover.js";
export { installCommand, setupAdvice } from "./install-command.js";
export { packageRoot, pythonPackageDir } from "./paths.js";
