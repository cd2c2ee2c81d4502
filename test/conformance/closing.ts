import { expect, test } from "vitest";
import { tensor } from "../../src/index.js";
import { expectRejection } from "../bridge/support.js";
import { signalled } from "../connect/support.js";
import { eventually, failureOf, isRunning } from "../process/support.js";
import type { Subject } from "./kind.js";

/** It uses the worker up, so it comes last. */
export function closing(w: Subject) {
  test(`close ${w.isPool ? "finishes" : "rejects"} pending calls, refuses later ones, and leaves results valid`, async () => {
    using sent = tensor([1, 2]);
    using result = await w.lib.echo(sent);
    using counter = await w.lib.Counter();
    const pid = w.isPool ? w.py.pids[0] : w.py.pid;
    const [started, hasStarted] = signalled();
    const pending = [w.lib.sleep(started, 0.5), w.lib.echo(1), w.lib.echo_async(2)].map(failureOf);
    await hasStarted;
    await w.py.close();

    const outcomes = (await Promise.all(pending)).map((outcome) => outcome.code ?? outcome);
    expect(outcomes).toEqual(Array(3).fill(w.isPool ? "it resolved" : "ERR_WORKER_CLOSED"));
    await expectRejection(w.py.call("os:getpid"), "ERR_WORKER_CLOSED");
    await expectRejection(counter.add(), "ERR_WORKER_CLOSED");
    await w.py.close();
    expect(result.toArray()).toEqual([1, 2]);
    await eventually(() => expect(isRunning(pid)).toBe(!w.endsProcess));
  });
}
