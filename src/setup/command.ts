import { execa } from "execa";
import { shellCommand } from "../environment/install-command.js";
import { TensorspanError } from "../errors.js";

/** What every step of set-up runs with. */
export interface Context {
  /** The whole environment for the programs that set-up starts. */
  env: NodeJS.ProcessEnv;
  /** Whether installers and compilers show their progress. A failure reports their output either way. */
  verbose: boolean;
}

/** A program and its arguments. No shell ever reads them. */
export type Command = readonly [string, ...string[]];

interface RunOptions {
  cwd?: string;
  input?: string;
  /** Shows the output as it comes, in a verbose context, instead of returning it. */
  live?: boolean;
}

const REPORTED_LINES = 30;

/** Says what set-up is doing. Standard output stays free for the program that set-up runs ahead of. */
export function report(message: string): void {
  process.stderr.write(`tensorspan: ${message}\n`);
}

/** Runs `command` and returns its standard output, or throws `ERR_SETUP` saying that it cannot `goal`. */
export async function run(goal: string, command: Command, context: Context, options: RunOptions = {}): Promise<string> {
  const result = await start(command, context, options);
  if (!result.failed) return result.stdout ?? "";
  const ending = result.exitCode === undefined ? (result.signal ?? result.code) : `exit code ${result.exitCode}`;
  const output = [result.stdout, result.stderr].join("\n").trim().split("\n").slice(-REPORTED_LINES).join("\n");
  const shown = shellCommand(command.map((word) => (word.includes("\n") ? "..." : word)));
  throw new TensorspanError("ERR_SETUP", `Cannot ${goal}: \`${shown}\` failed with ${ending}.\n${output}`.trimEnd());
}

/** The standard output of `command`, or `undefined` when it fails or does not exist. */
export async function attempt(command: Command, context: Context, options?: RunOptions): Promise<string | undefined> {
  const result = await start(command, context, options);
  return result.failed ? undefined : (result.stdout ?? "");
}

function start([file, ...args]: Command, { env, verbose }: Context, { live, ...options }: RunOptions = {}) {
  const output = live && verbose ? 2 : "pipe";
  const stdin = options.input === undefined ? "ignore" : "pipe";
  return execa(file, args, { ...options, env, extendEnv: false, reject: false, stdin, stdout: output, stderr: output });
}
