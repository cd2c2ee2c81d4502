// Starts a server and puts it under load. The contender's namespace ends the server, and keeps its port free.
import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { setTimeout } from "node:timers/promises";
import { medianOf, summarize } from "../../harness/statistics.js";
import type { Trial } from "../../harness/types.js";
import { type Load, LoadGenerator } from "../load-generator.js";
import type { Example } from "../workload.js";

export const PORT = 8000;

export interface Input {
  command: readonly [string, ...string[]];
  clients: number;
  examples: readonly Example[];
  warmUpSeconds: number;
  /** For a server that looks its answers up. */
  sendExamples?: boolean;
  /** For a server that would take time from the others while it is idle. It must lead a process group. */
  pauseBetweenTurns?: boolean;
}

export default async function open(input: Input): Promise<Trial<Load>> {
  const { command, clients, examples, warmUpSeconds, sendExamples, pauseBetweenTurns } = input;
  const server = spawn(command[0], command.slice(1), { stdio: ["pipe", "ignore", "inherit"] });
  server.stdin.end(sendExamples ? JSON.stringify(examples) : undefined);
  const generator = await connectOnceListening(server, clients, examples);
  const p99s: number[] = [];

  async function load(seconds: number): Promise<Load> {
    if (pauseBetweenTurns) process.kill(-server.pid!, "SIGCONT");
    const result = await generator.run(seconds);
    if (pauseBetweenTurns) process.kill(-server.pid!, "SIGSTOP");
    return result;
  }

  await load(0);
  return {
    call: () => load(0),
    // The generator has checked each answer.
    check: ({ latencies }) => assert.equal(latencies.length, clients),
    async sample(duration) {
      // The harness's first sample is its warm-up.
      const { seconds, latencies } = await load(p99s.length === 0 ? Math.max(duration, warmUpSeconds) : duration);
      p99s.push(summarize([latencies]).p99);
      return clients === 1 ? latencies : [seconds / latencies.length];
    },
    figures: () => ({ p99: medianOf(p99s.slice(1)) }),
    close: () => generator.close(),
  };
}

async function connectOnceListening(
  server: ChildProcess,
  clients: number,
  examples: readonly Example[],
): Promise<LoadGenerator> {
  while (server.exitCode === null && server.signalCode === null) {
    try {
      (await LoadGenerator.connect(PORT, 1, examples)).close();
      return await LoadGenerator.connect(PORT, clients, examples);
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== "ECONNREFUSED") throw error;
      await setTimeout(100);
    }
  }
  throw new Error("its server ended before it listened");
}
