import { TensorspanError } from "../../errors.js";
import { Iterability } from "../../protocol.js";
import { disposeQuietly } from "../../tensor/internal.js";
import { Kwargs } from "../calls/options.js";
import { disposerOf, releaseAndWait, releaseHandle } from "./disposal.js";
import { iterate } from "./iterate.js";
import { STATE } from "./mark.js";
import { Member } from "./reference.js";
import { optionsToCall, optionsToRead } from "./result-forms.js";

/** Every handle lists this key as its own. Spreading an object reads each such key, which printing a function does not. */
const SPREAD = Symbol("tensorspan.spread");

const INSPECT = Symbol.for("nodejs.util.inspect.custom");

/** A proxy's target is a function, so that the proxy can be called. */
type Target = (() => void) & { [STATE]: Member };

/** Returns undefined for anything but a handle or one of its members. */
export function memberOf(value: unknown): Member | undefined {
  return typeof value === "function" ? (value as Partial<Target>)[STATE] : undefined;
}

function describeTarget(this: Target): string {
  return this[STATE].toString();
}

/** The hint is "string" for a template literal and for `String`. The operator `+` gives "default", even beside a string. */
function toPrimitive(this: Target, hint: string): string {
  const member = this[STATE];
  if (hint === "string") return member.toString();
  const problem = `${member.toString()} is in Python, so JavaScript's operators cannot use it.`;
  const fetch = member.path.length > 0 ? "Read it first with await" : "Fetch it with py.value()";
  throw new TensorspanError(
    "ERR_UNSUPPORTED",
    `${problem} ${fetch}, or compute in Python with a template: await py.eval\`\${x} + 1\`.`,
  );
}

function refuseSpread(member: Member): never {
  const advice = "To pass a mapping's items as keywords, use kwargs(mapping) or kwargs([mapping, { more }]).";
  throw new TensorspanError("ERR_UNSUPPORTED", `Spreading ${member.toString()} would copy nothing. ${advice}`);
}

function bySymbol(member: Member, symbol: symbol, proxy: Disposable): unknown {
  const { reference, path } = member;
  if (symbol === STATE) return member;
  if (symbol === INSPECT) return describeTarget;
  if (symbol === Symbol.toPrimitive) return toPrimitive;
  if (symbol === SPREAD) refuseSpread(member);
  if (symbol === Symbol.asyncIterator && (path.length > 0 || reference.iterability !== Iterability.none)) {
    return () => iterate(member, proxy);
  }
  if (symbol === Symbol.dispose && path.length === 0) return disposerOf(reference, proxy);
  if (symbol === Symbol.asyncDispose && path.length === 0 && reference.isClosable) {
    return () => releaseAndWait(reference, proxy);
  }
  if (symbol === disposeQuietly && path.length === 0) return () => releaseHandle(reference, proxy);
  return undefined;
}

const traps: ProxyHandler<Target> = {
  get(target, key, proxy: Disposable): unknown {
    const member = target[STATE];
    if (typeof key === "symbol") return bySymbol(member, key, proxy);
    switch (key) {
      case "then":
        // A thenable handle could never be the result of a promise.
        if (member.path.length === 0) return undefined;
        return (...reactions: Parameters<Promise<unknown>["then"]>) =>
          member.reference.caller.call("@read", [proxy], optionsToRead(member.reference)).then(...reactions);
      case "toJSON":
      case "toString":
        return () => member.toString();
      case "valueOf":
        return () => proxy;
      default:
        return toProxy(new Member(member.reference, member.path.length === 0 ? [key] : [...member.path, key]));
    }
  },

  apply(target, _this, args: unknown[]): Promise<unknown> {
    const member = target[STATE];
    const { reference } = member;
    const last = args.at(-1);
    if (!(last instanceof Kwargs)) return reference.caller.call(member, args, optionsToCall(reference));
    return reference.caller.call(member, args.slice(0, -1), optionsToCall(reference, last.options));
  },

  ownKeys: (target) => [...Reflect.ownKeys(target), SPREAD],

  getOwnPropertyDescriptor: (target, key) =>
    key === SPREAD ? { enumerable: true, configurable: true } : Reflect.getOwnPropertyDescriptor(target, key),

  set(target, key): never {
    const name = `${target[STATE].name}.${String(key)}`;
    throw new TensorspanError("ERR_UNSUPPORTED", `Assigning to ${name} would not reach Python. Use py.setattr().`);
  },

  deleteProperty(target, key): never {
    const name = `${target[STATE].name}.${String(key)}`;
    throw new TensorspanError("ERR_UNSUPPORTED", `Deleting ${name} would not reach Python. Call "builtins:delattr".`);
  },
};

export function toProxy(member: Member): Disposable {
  const target = (): void => {};
  target[STATE] = member;
  // util.inspect looks past a proxy, at its target.
  target[INSPECT] = describeTarget;
  // The traps supply what the type promises.
  return new Proxy(target, traps) as unknown as Disposable;
}
