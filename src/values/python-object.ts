import { inspect, type InspectOptions } from "node:util";
import { invalidArgument } from "../arguments.js";
import { originOf } from "./origin.js";

type Dict = Record<string, unknown> | Map<unknown, unknown>;

/** In the order of the wire. */
export const OBJECT_FIELDS = ["args", "kwargs", "state", "items", "entries"] as const;

/**
 * What a pickle says about an object whose class was never imported. It is plain data: it can hold tensors, be saved
 * to any format and be passed to a worker, and nothing ever builds the object.
 *
 * @example
 * const { config } = await load("checkpoint.pt");
 * config.name; // "argparse.Namespace"
 * config.state; // { lr: 0.1 }
 * new PythonObject("torch.device", { args: ["cpu"] });
 */
export class PythonObject<State = unknown> {
  /** The qualified name of the class or function. */
  readonly name: string;
  /** Null when this stands for the class, function or constant itself, such as `torch.float32`. */
  args: unknown[] | null;
  kwargs: Dict | null;
  /** Mostly a dict of the object's attributes. */
  state: State | null;
  /** The contents of a class that is like a list. */
  items: unknown[] | null;
  /** The contents of a class that is like a dict. */
  entries: Dict | null;
  /** Whether Python would pass the arguments to `__new__`, and not call the class. */
  usesNew: boolean;

  constructor(name: string, fields: Partial<Omit<PythonObject<State>, "name">> = {}) {
    if (typeof name !== "string") throw invalidArgument("the name of a PythonObject", "a string", name);
    if (typeof fields !== "object" || fields === null || Array.isArray(fields)) {
      throw invalidArgument("the fields of a PythonObject", "an object", fields);
    }
    this.name = name;
    this.args = fields.args ?? null;
    this.kwargs = fields.kwargs ?? null;
    this.state = fields.state ?? null;
    this.items = fields.items ?? null;
    this.entries = fields.entries ?? null;
    this.usesNew = fields.usesNew ?? false;
  }
}

/** The records with contents that the outermost `show` has met. Each nested `inspect` knows nothing of the others. */
let shown: Set<PythonObject> | undefined;

function show(this: PythonObject, depth: number | null, options: InspectOptions): string {
  const head = `PythonObject(${inspect(this.name, options)})`;
  const fields = OBJECT_FIELDS.filter((field) => this[field] !== null).map((field) => [field, this[field]]);
  if (fields.length === 0 || (depth !== null && depth < 0)) return head;
  if (shown?.has(this)) return `${head} [shown above]`;
  const outer = shown;
  shown ??= new Set();
  if ((this.state ?? this.items ?? this.entries) !== null || originOf(this)?.isShared) shown.add(this);
  try {
    return `${head} ${inspect(Object.fromEntries(fields), { ...options, depth })}`;
  } finally {
    shown = outer;
  }
}

Object.defineProperty(PythonObject.prototype, inspect.custom, { value: show });
