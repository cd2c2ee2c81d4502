import type { RequestOptions } from "../bridge/calls/options.js";
import { memberOf, toProxy } from "../bridge/handles/proxy.js";
import { Member } from "../bridge/handles/reference.js";
import type { Dispatcher } from "./dispatcher.js";
import { PoolModule } from "./module.js";

/**
 * Does the work of a pool's `import`. One worker's import is a call, which gives a mistake its error. The idle workers
 * import the module meanwhile, and the others before their next call.
 */
export async function importEverywhere(
  dispatcher: Dispatcher,
  args: readonly unknown[],
  options: RequestOptions | undefined,
): Promise<Disposable> {
  const name = String(args[0]);
  const { scheduler } = dispatcher;
  const { known, urgent, withHandles } = scheduler.modules;
  dispatcher.checkOpen("@import", dispatcher.enclosingCallback() !== undefined);
  const idle = [...scheduler.workers].filter(({ load }) => load === 0);
  const importing = dispatcher.call("@import", args, options);
  urgent.add(name);
  withHandles.add(name);
  scheduler.dispatch();
  try {
    const { reference } = memberOf(await importing)!;
    reference.release();
    // Another import of the module may have failed meanwhile.
    for (const names of [known, urgent, withHandles]) names.add(name);
    return toProxy(new Member(new PoolModule(dispatcher, name, reference), []));
  } catch (error) {
    if (!known.has(name)) for (const names of [urgent, withHandles]) names.delete(name);
    throw error;
  } finally {
    const areIdleAgain = (): boolean => idle.every(({ modules }) => modules.importing === 0);
    await dispatcher.keepingNodeAlive(scheduler.conditions.until(areIdleAgain));
  }
}
