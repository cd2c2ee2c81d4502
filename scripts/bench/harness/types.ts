/** A group of cases with a section of its own in docs/performance.md. Its folder's method.md says how they are run. */
export interface Suite {
  name: string;
  title: string;
  cases: readonly Case[];
  /** Such as `numpy 2.4.6`. */
  versions(): Promise<string[]>;
  /** For a suite that needs special hardware, and so runs only when it is named. Says why it cannot run, if so. */
  obstacle?(willWrite: boolean): string | undefined;
}

export interface Case {
  name: string;
  title: string;
  run(bench: Bench): Promise<Outcome>;
}

export interface Bench {
  quick: boolean;
  /** Files are this many times smaller than in a real run. */
  shrink: number;
  /** Times each contender in a process of its own. */
  measure(contenders: readonly Contender[], plan?: Plan): Promise<Results>;
}

export interface Outcome {
  results?: Results;
  targets: Target[];
  /** Contenders that are compared with no target. As those of the targets do, they show in the headlines and losses. */
  pairs?: readonly (readonly [ours: string, peer: string])[];
}

export type CaseRun = Pick<Case, "name" | "title"> & Outcome;

/** A full run of one suite, as the data file keeps it. */
export interface SuiteRun extends Pick<Suite, "name" | "title"> {
  /** Such as 2026-12-31. */
  date: string;
  machine: string;
  versions: string[];
  /** Where the figures came from, if the benchmark did not write them into the data file itself. */
  source?: string;
  cases: CaseRun[];
}

export interface Contender {
  name: string;
  /** Its default export takes `input` and gives a `Trial`. */
  module: URL;
  /** Must survive structured cloning. */
  input: unknown;
  /** Runs in the harness first, to install or build. May return variables for the contender's process. */
  prepare?: (() => Promise<NodeJS.ProcessEnv | void>) | undefined;
  /** Gives its process a network with loopback alone, and ends all that it started when it ends. */
  isolated?: boolean | undefined;
  /** Why it sits this case out. */
  skip?: string | undefined;
}

export interface Plan {
  /** Timed seconds for each contender, over all rounds. */
  seconds?: number;
  /** Every round takes at least one sample. */
  rounds?: number;
  /** Runs one contender to its end before the next starts, for cases that would not fit in memory together. */
  oneByOne?: boolean;
  /** For calls that take much of a second: one call is checked, before the rounds, and is the only warm-up. */
  longCalls?: boolean;
  /** Runs once all contenders have started and been checked. */
  beforeRounds?: () => Promise<unknown>;
}

/** The work to time. A sample is `call`, awaited if it gives a promise, and then `consume`. */
export interface Trial<Result = unknown> {
  call(): Result | Promise<Result>;
  /** Reads the result and frees it, as a user would. */
  consume?(result: Result): void;
  /** Follows each sample, untimed. */
  tidy?(result: Result): unknown;
  /**
   * Asserts that a result is right, before the warm-up and after the last round. Numbers that it returns the first
   * time must agree with those of the other contenders.
   */
  check(result: Result): number[] | void;
  /**
   * Replaces the harness's loop, and gives seconds for each sample. A trial of several operations gives the samples of
   * each by name, and then the sum of their medians is its one sample for the round.
   */
  sample?(seconds: number): Promise<number[] | Record<string, number[]>>;
  /** How many operations one call stands for. */
  operations?: number;
  /** Running totals. The harness reports how much each rose during the rounds. */
  counters?(): Promise<Record<string, number>>;
  /** What it has measured besides time. Read once, after the rounds. */
  figures?(): Record<string, number> | Promise<Record<string, number>>;
  close?(): unknown;
}

/** Times are seconds for one operation. */
export interface Statistics {
  median: number;
  p99: number;
  samples: number;
  /** How far a round's median typically lies from the middle round's, as a share of that. It takes two rounds. */
  noise?: number | undefined;
}

/** The data file keeps only the statistics. The rest is for a case to make its targets from. */
export interface Timing extends Statistics {
  byOperation?: Record<string, Statistics>;
  counters?: Record<string, number>;
  figures?: Record<string, number>;
}

export interface Absence {
  reason: string;
  /** False for a contender that was meant to sit out. */
  failed: boolean;
}

export interface Results {
  timings: Map<string, Timing>;
  absences: Map<string, Absence>;
}

export interface Comparison {
  ours: string;
  peer: string;
  operation?: string | undefined;
  /** Our median over the peer's, or NaN when either has none. */
  ratio: number;
  /** The sum of both contenders' noise. */
  noise?: number | undefined;
}

/** A target on time also has its comparison's fields. If it is "at least", `measured` is the inverse of the ratio. */
export interface Target extends Partial<Omit<Comparison, "ratio">> {
  name: string;
  /** NaN when a contender that it needs has no figure. */
  measured: number;
  relation: "at most" | "at least" | "under";
  limit: number;
  unit: string;
}
