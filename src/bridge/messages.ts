// The messages of protocol/README.md, with named fields. Only this file reads or writes a field by its position.
import {
  CallbackField,
  CallField,
  Control,
  HelloField,
  HostErrorField,
  Kind,
  LogField,
  MemoryField,
  MessageField,
  ReleaseField,
  ResultField,
  VERSION,
  WorkerErrorField,
} from "../protocol.js";
import { pack, unpack } from "../values/msgpack.js";
import type { Wire } from "../values/tags.js";

export interface Hello {
  kind: typeof Kind.hello;
  id: number;
  arrays: string;
  sharedAllocator: boolean;
  logs: boolean;
}

export interface Call {
  kind: typeof Kind.call;
  id: number;
  /** The id of the callback that makes the call, or 0. */
  within: number;
  target: Wire;
  args: Wire[];
  /** Names and values in turn. */
  kwargs: Wire[] | null;
  arrays: string | null;
  form: "handle" | "value" | "arrays" | null;
  /** Whether the call has a signal or a timeout. */
  mayCancel: boolean;
  /** For a call that is sent ahead, the id of the call whose answer it waits for. */
  follows?: number;
}

/** The answer to a call or to a callback that has succeeded. */
export interface Result<Value> {
  kind: typeof Kind.result;
  id: number;
  value: Value;
}

/** The answer to a callback that has thrown. The message's first reference is the thrown value. */
export interface CallbackError {
  kind: typeof Kind.error;
  id: number;
  text: string;
  stack: string;
}

/** The answer to a call that has failed. Its fields are as the worker sent them, and have not been checked. */
export interface CallError {
  kind: typeof Kind.error;
  id: number;
  code: unknown;
  text: unknown;
  type: unknown;
  traceback: unknown;
  /** The module that could not be imported. */
  missing: unknown;
  /** The exception's bases, attributes, cause and members. */
  details: unknown;
  /** A handle of the exception, while a `py.with` block is open. */
  exception: unknown;
}

/** The answer to `"@next"`, or to the callback of an iterator, when the iterator has ended. */
export interface Done {
  kind: typeof Kind.done;
  id: number;
}

export interface Release {
  kind: typeof Kind.release;
  released: number[];
}

export interface Callback {
  kind: typeof Kind.callback;
  id: number;
  reference: number;
  args: unknown;
}

export interface Memory {
  kind: typeof Kind.memory;
  bytes: number;
}

export interface Log {
  kind: typeof Kind.log;
  record: unknown;
  /** Names and values in turn. */
  extra: unknown[];
}

export type HostMessage = Hello | Call | Result<Wire> | CallbackError | Done | Release;
export type Answer = Result<unknown> | CallError | Done;
export type WorkerMessage = (Answer | Release | Callback | Memory | Log) & { references: readonly number[] };

export const NO_REFERENCES: readonly number[] = [];

/** `isTransient` is as for `pack`. */
export function packMessage(message: HostMessage, references: number[] | null, isTransient = false): Buffer {
  const fields: Wire[] = [];
  fields[MessageField.kind] = message.kind;
  fields[MessageField.id] = message.kind === Kind.release ? 0 : message.id;
  fields[MessageField.references] = references;
  switch (message.kind) {
    case Kind.call:
      fields[CallField.within] = message.within;
      fields[CallField.target] = message.target;
      fields[CallField.args] = message.args;
      fields[CallField.kwargs] = message.kwargs;
      fields[CallField.arrays] = message.arrays;
      fields[CallField.form] = message.form;
      if (message.mayCancel || message.follows) fields[CallField.mayCancel] = message.mayCancel;
      if (message.follows) fields[CallField.follows] = message.follows;
      break;
    case Kind.result:
      fields[ResultField.value] = message.value;
      break;
    case Kind.error:
      fields[HostErrorField.text] = message.text;
      fields[HostErrorField.stack] = message.stack;
      break;
    case Kind.done:
      fields[ResultField.value] = null;
      break;
    case Kind.release:
      fields[ReleaseField.released] = message.released;
      break;
    case Kind.hello:
      fields[HelloField.version] = VERSION;
      fields[HelloField.arrays] = message.arrays;
      fields[HelloField.sharedAllocator] = message.sharedAllocator;
      fields[HelloField.logs] = message.logs;
      break;
  }
  return pack(fields, isTransient);
}

/** Reads the body `source[start, end)`. It throws for a body that is no message, or of a kind that no worker sends. */
export function unpackMessage(source: Buffer, start: number, end: number): WorkerMessage {
  const unpacked = start < end ? unpack(source, start, end) : undefined;
  if (!Array.isArray(unpacked) || unpacked.length <= ResultField.value) {
    throw new Error("It lacks a kind, an id, references or fields.");
  }
  const fields: unknown[] = unpacked;
  const kind = fields[MessageField.kind];
  const id = Number(fields[MessageField.id]);
  const listed = fields[MessageField.references];
  const references = Array.isArray(listed) ? listed.map(Number) : NO_REFERENCES;
  switch (kind) {
    case Kind.result:
      return { kind, id, references, value: fields[ResultField.value] };
    case Kind.error:
      return {
        kind,
        id,
        references,
        code: fields[WorkerErrorField.code],
        text: fields[WorkerErrorField.text],
        type: fields[WorkerErrorField.type],
        traceback: fields[WorkerErrorField.traceback],
        missing: fields[WorkerErrorField.missing],
        details: fields[WorkerErrorField.details],
        exception: fields[WorkerErrorField.exception],
      };
    case Kind.done:
      return { kind, id, references };
    case Kind.release: {
      const released = fields[ReleaseField.released];
      if (!Array.isArray(released)) throw new Error("What it releases is not a list.");
      return { kind, references, released: released.map(Number) };
    }
    case Kind.callback: {
      const reference = Number(fields[CallbackField.reference]);
      return { kind, id, references, reference, args: fields[CallbackField.args] };
    }
    case Kind.memory:
      return { kind, references, bytes: Number(fields[MemoryField.bytes]) };
    case Kind.log: {
      const extra = fields[LogField.extra];
      if (!Array.isArray(extra)) throw new Error("What a log record has as extra is not a list.");
      return { kind, references, record: fields[LogField.record], extra };
    }
    default:
      throw new Error("Its kind is unknown.");
  }
}

export function packCancel(id: number): Buffer {
  return pack([Control.cancel, id]);
}

export function packForget(id: number): Buffer {
  return pack([Control.forget, id]);
}

export function packLogCredit(bytes: number): Buffer {
  return pack([Control.logCredit, bytes]);
}

export function packLeave(reference: number): Buffer {
  return pack([Control.leave, reference]);
}

export function packShutdown(): Buffer {
  return pack([Control.shutdown]);
}

/** A control message starts with its kind and an id too, so this function reads both sorts of message. */
function idIfOfKind(body: Buffer, kind: number): number | undefined {
  const fields = unpack(body);
  return Array.isArray(fields) && fields[MessageField.kind] === kind ? Number(fields[MessageField.id]) : undefined;
}

/** The id of a packed message that is a CALL. Undefined for any other message. */
export function idOfCall(body: Buffer): number | undefined {
  return idIfOfKind(body, Kind.call);
}

/** The id of the call that a packed control message cancels. Undefined for any other control message. */
export function idOfCancelledCall(body: Buffer): number | undefined {
  return idIfOfKind(body, Control.cancel);
}
