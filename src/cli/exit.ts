/** A command sets `process.exitCode` to one of these, and never calls `process.exit`, which would cut its output. */
export const Exit = {
  success: 0,
  /** The command ran, and found a difference, damage or a problem. */
  finding: 1,
  usage: 2,
  /** A file cannot be read, written or converted, or set-up failed. */
  failure: 3,
} as const;

/** A mistake in the arguments that commander cannot see. */
export class UsageError extends Error {}
