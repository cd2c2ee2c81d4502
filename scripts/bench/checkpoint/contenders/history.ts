// Runs another contender in a process of its own, so as to control what that process has done before each sample.
import { PlayerProcess } from "../../harness/player-process.js";
import type { Trial } from "../../harness/types.js";

export interface History {
  /** `first` times the first call of a new process, and `again` a call that directly follows another. */
  when: "first" | "again";
  module: string;
  input: unknown;
}

export default async function open({ when, module, input }: History): Promise<Trial> {
  async function start(): Promise<PlayerProcess> {
    const started = new PlayerProcess();
    await started.ask("open", module, input);
    return started;
  }

  const player = await start();
  async function first(): Promise<number[]> {
    const fresh = await start();
    const { samples } = await fresh.ask("sample", 0);
    await fresh.ask("close");
    await fresh.kill();
    return [...samples];
  }
  async function again(seconds: number): Promise<number[]> {
    await player.ask("sample", 0);
    return [...(await player.ask("sample", seconds)).samples];
  }

  return {
    call: () => player.ask("check"),
    // The other contender has checked its result, and throws if that is wrong.
    check: () => {},
    sample: when === "first" ? first : again,
    close: () => player.kill(),
  };
}
