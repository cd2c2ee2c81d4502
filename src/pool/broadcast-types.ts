// The types by which `broadcast` follows its target's signature. Nothing here exists at run time.
import type * as Py from "../bridge/handles/declared-types.js";
import type { Signature, SignaturesOf } from "../bridge/handles/operation-types.js";
import type { BroadcastOptions } from "./broadcast.js";

type Unchecked = Signature<unknown[], Py.Unknown>;

type Signatures<Target> = 0 extends 1 & Target
  ? Unchecked
  : string extends Target
    ? Unchecked
    : SignaturesOf<Target> extends (infer Each extends Signature)[]
      ? Each
      : Unchecked;

/** Keywords in the options may stand for any of the arguments, which are then not checked. */
export type BroadcastRest<Target, Mode> =
  | [args?: Readonly<Signatures<Target>["args"]>, options?: Settings<Mode> & { kwargs?: undefined }]
  | [args: readonly unknown[], options: Settings<Mode> & { kwargs: NonNullable<BroadcastOptions["kwargs"]> }];

type Settings<Mode> = Omit<BroadcastOptions, "kwargs" | "result"> & { result?: Mode | undefined };

/** With no `result` option, `Mode` is all that it may be. */
export type BroadcastResult<Target, Mode> = Awaited<
  Py.Result<BroadcastOptions["result"] extends Mode ? undefined : Mode, Signatures<Target>["result"]>
>;
