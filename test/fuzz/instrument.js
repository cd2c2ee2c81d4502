// A module hook that adds Istanbul's counters to the code that reads messages.
import { createRequire } from "node:module";

const COUNTED =
  /\/dist\/modules\/((codec|values)\/|remote\/frame-assembler|bridge\/(session|messages|incoming|exceptions)|tensor\/(sparse|raw|quant))/;

// NODE_PATH has it, which only `require` looks at.
const instrumenter = createRequire(import.meta.url)("istanbul-lib-instrument").createInstrumenter({ esModules: true });

export async function load(url, context, next) {
  const loaded = await next(url, context);
  return COUNTED.test(url) ? { ...loaded, source: instrumenter.instrumentSync(String(loaded.source), url) } : loaded;
}
