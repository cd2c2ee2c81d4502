import { fileURLToPath } from "node:url";
import { invalidArgument } from "../arguments.js";
import { type CallOptions, checkCallOptions, Kwargs, mergeOptions, CALL_SETTINGS } from "../bridge/calls/options.js";
import { memberOf } from "../bridge/handles/proxy.js";
import type { Caller, Member } from "../bridge/handles/reference.js";
import type { Handle, Remote } from "../bridge/handles/types.js";
import { displayable, type MimeBundle } from "../mime.js";
import { keep, type MemoryStats } from "../tensor/index.js";
import type { StartedWorker } from "./lifecycle.js";

// oxlint-disable-next-line typescript/no-explicit-any -- Python's values have no type until the caller gives one
type Untyped = any;

/** A handle, or a member of one. */
type Subject = Handle | PromiseLike<unknown>;

/** How `tensorspan types` declares a function or a method, which at run time is a handle's member. */
type DeclaredFunction = (...args: never) => Promise<unknown>;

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
      const callee =
        typeof target === "string" && target.includes(":") && target.isWellFormed() ? target : memberOf(target);
      if (!callee) throw invalidArgument("the target", '"package.module:name", "./file.py:name" or a handle', target);
      if (!Array.isArray(args)) throw invalidArgument("args", "an array", args);
      if (options !== undefined) checkCallOptions(options);
      const last: unknown = args.at(-1);
      if (!(last instanceof Kwargs)) return this.#request(callee, args, options);
      return this.#request(callee, args.slice(0, -1), mergeOptions(last.options, options));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /**
   * Imports a module by its name, its path from the worker's `cwd`, or its file URL. No scope disposes the handle.
   *
   * @example
   * const jobs = await py.import<Jobs>(new URL("jobs.py", import.meta.url));
   */
  async import<Module = Untyped>(module: string | URL): Promise<Remote<Module>> {
    const isUrl =
      module instanceof URL ? module.protocol === "file:" : typeof module === "string" && module.startsWith("file:");
    const name = isUrl ? fileURLToPath(module) : module;
    if (typeof name !== "string" || name === "")
      throw invalidArgument("the module", "a name, a path or a file URL", module);
    return keep(await this.#request<Remote<Module>>("@import", [name], { result: "handle" }));
  }

  /**
   * Fetches what a handle refers to. A `torch.nn.Parameter` comes as a tensor.
   *
   * @example
   * const weight = await py.value<Tensor>(model.linear.weight);
   */
  async value<Value = Untyped>(handle: Subject): Promise<Value> {
    checkHandle(handle);
    return await this.#request<Value>("@read", [handle], { result: "value" });
  }

  /** Reads an attribute, also one whose name a handle reserves. */
  getattr<Value = Untyped>(handle: Subject, name: string, options?: Omit<CallOptions, "kwargs">): Promise<Value> {
    return this.#operate("builtins:getattr", [handle, name], options);
  }

  setattr(handle: Subject, name: string, value: unknown, options?: Omit<CallOptions, "kwargs">): Promise<void> {
    return this.#operate("builtins:setattr", [handle, name, value], options);
  }

  /** Python's `handle[key]`. */
  getitem<Value = Untyped>(handle: Subject, key: unknown, options?: Omit<CallOptions, "kwargs">): Promise<Value> {
    return this.#operate("operator:getitem", [handle, key], options);
  }

  setitem(handle: Subject, key: unknown, value: unknown, options?: Omit<CallOptions, "kwargs">): Promise<void> {
    return this.#operate("operator:setitem", [handle, key, value], options);
  }

  /**
   * Reads a global variable: one of the notebook or script that was connected to, or of `exec` in a spawned worker.
   *
   * @example
   * using weights = await py.get<Tensor>("weights");
   */
  get<Value = Untyped>(name: string, options?: Omit<CallOptions, "kwargs">): Promise<Value> {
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
    handle[Symbol.dispose]();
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

  async #operate<Result>(target: string, args: unknown[], options: CallOptions | undefined): Promise<Result> {
    checkHandle(args[0]);
    return await this.call<Result>(target, args, options);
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
