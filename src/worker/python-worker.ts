import { fileURLToPath } from "node:url";
import { checkOptions, invalidArgument } from "../arguments.js";
import { runWith } from "../bridge/blocks/with.js";
import { type CallOptions, checkCallOptions, Kwargs, mergeOptions, CALL_SETTINGS } from "../bridge/calls/options.js";
import type { EnteredOf, Keeping, ValueOf } from "../bridge/handles/operation-types.js";
import { memberOf } from "../bridge/handles/proxy.js";
import type { Caller, Member } from "../bridge/handles/reference.js";
import { optionsToCall } from "../bridge/handles/result-forms.js";
import type { Handle, Remote } from "../bridge/handles/types.js";
import { displayable, type MimeBundle } from "../mime.js";
import { dispose, keep, type MemoryStats, type Tensor } from "../tensor/index.js";
import type { StartedWorker } from "./lifecycle.js";
import { arrivalOf, optionsToOperate } from "./subjects.js";
import { evaluateOrConfigure } from "./template.js";

// oxlint-disable-next-line typescript/no-explicit-any -- Python's values have no type until the caller gives one
type Untyped = any;

/** A handle, or a member of one. */
type Subject = Handle | PromiseLike<unknown>;

/** How `tensorspan types` declares a function or a method, which at run time is a handle's member. */
type DeclaredFunction = (...args: never) => Promise<unknown>;

type Settings = Omit<CallOptions, "kwargs">;

/** A class, as a handle, a member or a target. */
type PythonClass = string | Subject | DeclaredFunction;

export interface WorkerStats extends Omit<MemoryStats, "liveTensors"> {
  /** Blocks of shared memory that the worker keeps alive. Views of one block count once. */
  liveTensors: number;
  /** Objects that the worker keeps for this process. */
  handles: number;
  /** For each library, `"active"` when its large results need no copy, and otherwise the reason why they do. */
  sharedAllocator: { numpy: string; torch: string };
}

/** A global variable that holds an array. */
export interface TensorVariable {
  name: string;
  shape: number[];
  /** The name of the dtype, such as `"float32"`. It may be one that no `Tensor` has, such as NumPy's `"object"`. */
  dtype: string;
  device: string;
  library: "numpy" | "torch" | "jax" | "scipy" | "tensorspan";
}

function checkHandle(value: unknown, name = "the first argument"): Member {
  const member = memberOf(value);
  if (!member) throw invalidArgument(name, "a handle", value);
  return member;
}

function isTarget(value: unknown): value is string {
  return typeof value === "string" && value.includes(":") && value.isWellFormed();
}

export function checkTarget(target: unknown): string | Member {
  const callee = isTarget(target) ? target : memberOf(target);
  if (callee) return callee;
  throw invalidArgument("the target", '"package.module:name", "./file.py:name" or a handle', target);
}

function camelCase(name: string): string {
  return name.replaceAll(/_(\w)/g, (_, letter: string) => letter.toUpperCase());
}

/** A Python process to call. Calls run one at a time and in order, except that `async def` ones overlap. */
export class PythonWorker implements AsyncDisposable {
  readonly pid: number;
  readonly #caller: Pick<Caller, "call">;
  readonly #close: () => Promise<void>;

  /** @internal */
  constructor(caller: Pick<Caller, "call">, pid: number, close: () => Promise<void>) {
    this.#caller = caller;
    this.pid = pid;
    this.#close = close;
  }

  /**
   * Calls `"package.module:name"`, `"./file.py:name"`, a handle or a handle's member.
   *
   * @example
   * const total = await py.call<Tensor>("numpy:sum", [x], { kwargs: { axis: 0 }, timeout: 1000 });
   */
  call<Result = Untyped>(
    target: string | Subject | DeclaredFunction,
    args: readonly unknown[] = [],
    options?: CallOptions,
  ): Promise<Result> {
    try {
      const callee = checkTarget(target);
      if (!Array.isArray(args)) throw invalidArgument("args", "an array", args);
      if (options !== undefined) checkCallOptions(options);
      const last: unknown = args.at(-1);
      const hasKwargs = last instanceof Kwargs;
      const merged = hasKwargs ? mergeOptions(last.options, options) : options;
      const settings = typeof callee === "string" ? merged : optionsToCall(callee.reference, merged);
      return this.#request(callee, hasKwargs ? args.slice(0, -1) : args, settings);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Imports a module by its name, its path from the worker's `cwd`, or its file URL. No scope disposes the handle.
   * With `result: "handle"`, its calls give handles, and the arrays that come from those stay in Python too.
   *
   * @example
   * const jobs = await py.import<Jobs>(new URL("jobs.py", import.meta.url));
   */
  import<Module = Untyped>(
    module: string | URL,
    options: { result: "handle" },
  ): Promise<Keeping<Remote<Module>, "handle">>;
  import<Module = Untyped>(module: string | URL, options?: { result?: "handle" | undefined }): Promise<Remote<Module>>;
  async import(module: string | URL, options: { result?: "handle" | undefined } = {}): Promise<Handle> {
    const isUrl =
      module instanceof URL ? module.protocol === "file:" : typeof module === "string" && module.startsWith("file:");
    const name = isUrl ? fileURLToPath(module) : module;
    if (typeof name !== "string" || name === "")
      throw invalidArgument("the module", "a name, a path or a file URL", module);
    checkOptions("options", options, ["result"]);
    const { result } = options;
    if (result !== undefined && result !== "handle") throw invalidArgument("result", '"handle"', result);
    const handle = keep(await this.#request<Handle>("@import", [name], { result: "handle" }));
    if (result) checkHandle(handle).reference.keeps = "results";
    return handle;
  }

  /**
   * Runs Python in one round trip, and gives the value of its last expression. What is interpolated is a value, and
   * never source text. Given options, it returns a tag that uses them.
   *
   * @example
   * const total = await py.eval`(${a} @ ${b}).sum()`;
   * using product = await py.eval({ result: "handle" })`${a} @ ${b}`;
   */
  eval<Result = Untyped>(strings: TemplateStringsArray, ...values: unknown[]): Promise<Result>;
  eval(options: Settings): <Result = Untyped>(strings: TemplateStringsArray, ...values: unknown[]) => Promise<Result>;
  eval(first: unknown, ...values: unknown[]): unknown {
    return evaluateOrConfigure(this.#caller, first, values);
  }

  /**
   * Fetches what a handle refers to. A `torch.nn.Parameter` comes as a tensor, and a value as an equal one.
   *
   * @example
   * const weight = await py.value<Tensor>(model.linear.weight);
   */
  async value<Value = never, Given = unknown>(
    subject: Given,
    options: Pick<CallOptions, "signal" | "timeout"> = {},
  ): Promise<[Value] extends [never] ? ValueOf<Given> : NoInfer<Value>> {
    checkCallOptions(options, ["signal", "timeout"]);
    return await this.#request("@read", [subject], optionsToOperate(subject, { ...options, result: "value" }));
  }

  /** Reads an attribute, also one whose name a handle reserves. */
  getattr<Value = Untyped>(subject: unknown, name: string, options?: Settings): Promise<Value> {
    return this.#read("builtins:getattr", subject, name, options);
  }

  /** Assigns to an attribute of a handle, or of a tensor in an autograd graph. Python has only a copy of any other value. */
  setattr(subject: Subject | Tensor, name: string, value: unknown, options?: Settings): Promise<void> {
    return this.#builtIn("@setattr", [subject, name, value, arrivalOf(subject)], options);
  }

  /**
   * Python's `subject[key]`. An array that holds a slice or an ellipsis is a tuple.
   *
   * @example
   * using rows = await py.getitem(x, [slice(0, 2), ellipsis]);
   */
  getitem<Value = Untyped>(subject: unknown, key: unknown, options?: Settings): Promise<Value> {
    return this.#read("@getitem", subject, key, options);
  }

  /** Python's `subject[key] = value`, for what `setattr` takes and for a shared tensor. */
  setitem(subject: Subject | Tensor, key: unknown, value: unknown, options?: Settings): Promise<void> {
    return this.#builtIn("@setitem", [subject, key, value, arrivalOf(subject)], options);
  }

  /** Python's `len(subject)`. Like any `int`, a length past 2^53 - 1 is a bigint. */
  len<Length extends number | bigint = number>(subject: unknown, options?: Omit<Settings, "result">): Promise<Length> {
    return this.#builtIn("@len", [subject], options);
  }

  /** Python's `item in container`. */
  contains(container: unknown, item: unknown, options?: Omit<Settings, "result">): Promise<boolean> {
    return this.#builtIn("operator:contains", [container, item], options);
  }

  /**
   * Python's `isinstance`, for a class or for any of several.
   *
   * @example
   * await py.isinstance(layer, [torch.nn.Linear, "torch.nn:Conv2d"]);
   */
  async isinstance(
    subject: unknown,
    classes: PythonClass | readonly PythonClass[],
    options?: Omit<Settings, "result">,
  ): Promise<boolean> {
    const listed: unknown[] = [classes].flat();
    for (const each of listed) {
      if (isTarget(each) || memberOf(each)) continue;
      throw invalidArgument("the class", '"package.module:name", "./file.py:name" or a handle', each);
    }
    return await this.#builtIn("@isinstance", [subject, listed], options);
  }

  /** Python's `repr(subject)`. */
  repr(subject: unknown, options?: Omit<Settings, "result">): Promise<string> {
    return this.#builtIn("builtins:repr", [subject], options);
  }

  /**
   * Python's `with` or `async with`. The block's calls see the manager's state, and all other calls wait until it has
   * been left. Resolves with the block's result, or with `undefined` if the manager suppresses what the block throws.
   *
   * @example
   * const logits = await py.with(torch.no_grad(), () => model(x));
   */
  with<Result, Value = never, Manager extends Subject = Subject>(
    manager: Manager,
    block: (value: [Value] extends [never] ? EnteredOf<Manager> : NoInfer<Value>) => Result,
    options?: Pick<CallOptions, "signal" | "timeout">,
  ): Promise<Awaited<Result>> {
    // The user names the type of the value that Python gives.
    return runWith(this.#caller, manager, block as (value: unknown) => Result, options) as Promise<Awaited<Result>>;
  }

  /**
   * Reads a global variable: one of the notebook or script that was connected to, or of `exec` in a spawned worker.
   *
   * @example
   * using weights = await py.get<Tensor>("weights");
   */
  get<Value = Untyped>(name: string, options?: Settings): Promise<Value> {
    return this.#builtIn("@get", [name], options);
  }

  /** Assigns a global variable. A shared tensor is not copied. */
  set(name: string, value: unknown, options?: Pick<CallOptions, "signal" | "timeout" | "arrays">): Promise<void> {
    return this.#builtIn("@set", [name, value], options);
  }

  /** Describes the global variables that hold arrays, except those named `_...`. It reads none of their elements. */
  tensors(options?: Pick<CallOptions, "signal" | "timeout">): Promise<TensorVariable[]> {
    return this.#builtIn("@tensors", [], options);
  }

  /**
   * Renders an object as a notebook would: a matplotlib figure, or anything with `_repr_html_` and the like.
   *
   * @example
   * using figure = await jobs.plot(losses);
   * await writeFile("loss.png", (await py.mimeBundle(figure))["image/png"]!, "base64");
   */
  async mimeBundle(handle: Subject, options?: Pick<CallOptions, "signal" | "timeout">): Promise<MimeBundle> {
    checkHandle(handle);
    return displayable(await this.#builtIn<MimeBundle>("@mime", [handle], options));
  }

  /** Lets Python free the object once the calls already made have used it. Safe to repeat. */
  release(handle: Handle): void {
    if (checkHandle(handle).path.length > 0)
      throw invalidArgument("the argument", "a handle, not a member of one", handle);
    dispose(handle);
  }

  /** The worker's use of tensor memory. Like any call, it waits its turn. */
  async stats(): Promise<WorkerStats> {
    const figures = await this.#request<object>("@stats", []);
    const renamed: Untyped = Object.fromEntries(
      Object.entries(figures).map(([name, value]) => [camelCase(name), value]),
    );
    return renamed;
  }

  /**
   * Rejects the pending calls with `ERR_WORKER_CLOSED`, lets Python run its `finally` blocks and exit handlers, and
   * resolves when the worker and its children have gone. Tensors that it returned stay valid. Safe to repeat.
   * For some GPU tensors, the process stays until they are disposed. After `connect`, closing only disconnects.
   */
  close(): Promise<void> {
    return this.#close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.#close();
  }

  async #read<Result>(target: string, subject: unknown, key: unknown, options: Settings | undefined): Promise<Result> {
    if (options !== undefined) checkCallOptions(options, CALL_SETTINGS);
    return await this.#request<Result>(target, [subject, key], optionsToOperate(subject, options));
  }

  async #builtIn<Result>(target: string, args: unknown[], options: CallOptions | undefined): Promise<Result> {
    if (options !== undefined) checkCallOptions(options, CALL_SETTINGS);
    return await this.#request<Result>(target, args, options);
  }

  #request<Result>(...request: Parameters<Caller["call"]>): Promise<Result> {
    // The user names the type that Python returns.
    return this.#caller.call(...request) as Promise<Result>;
  }
}

/** @internal Gives a started worker the interface that users see. */
export function toPythonWorker(worker: StartedWorker): PythonWorker {
  return new PythonWorker(worker.calls, worker.pid, () => worker.close());
}
