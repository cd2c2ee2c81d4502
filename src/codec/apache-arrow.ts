// apache-arrow is an optional peer, which is loaded when the first table crosses. It has an ES module build and a
// CommonJS one, and a program may use either.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import type * as Arrow from "apache-arrow";
import { BadValue } from "./path.js";

let loaded: typeof Arrow | undefined;
/** This is set while the ES module loads. A call that may have given a table waits for it before it resolves. */
export let loadingArrow: Promise<void> | undefined;

/**
 * `instanceof` knows the other build's tables, vectors and schemas, but not its types, and `tableToIPC` then writes a
 * corrupt schema with no error. This gives `DataType` the test that those other classes have.
 */
function acceptOtherBuilds(arrow: typeof Arrow): typeof Arrow {
  const { DataType } = arrow;
  Reflect.defineProperty(DataType, Symbol.hasInstance, {
    value(this: unknown, value: unknown): boolean {
      return this === DataType ? DataType.isDataType(value) : Function.prototype[Symbol.hasInstance].call(this, value);
    },
  });
  return arrow;
}

/** Gives the CommonJS build to a program that has loaded it, and otherwise the ES module. */
export function loadArrow(): typeof Arrow {
  if (loaded) return loaded;
  const require = createRequire(import.meta.url);
  let path: string;
  try {
    path = require.resolve("apache-arrow");
  } catch {
    const reason = "a table needs the package apache-arrow. Run: npm install apache-arrow@21";
    throw new BadValue(reason, "ERR_MISSING_MODULE");
  }
  const isRequired = path in require.cache;
  const modulePath = path.replace(/\.js$/, ".mjs");
  loaded = acceptOtherBuilds(require(path) as typeof Arrow);
  try {
    const module = acceptOtherBuilds(require(modulePath) as typeof Arrow);
    if (!isRequired) loaded = module;
  } catch {
    // Before 20.19 and 22.12, Node loads an ES module only asynchronously.
    const finish = (): void => void (loadingArrow = undefined);
    loadingArrow = import(pathToFileURL(modulePath).href).then(acceptOtherBuilds).then(finish, finish);
  }
  return loaded;
}
