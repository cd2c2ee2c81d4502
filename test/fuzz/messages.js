// `messages.js DRIVER LIBFUZZER_ARGS...` fuzzes what a host does with a worker's messages and a server's chunks.
import assert from "node:assert/strict";
import { createRequire, register } from "node:module";

register("./instrument.js", import.meta.url);
const { TensorspanError } = await import("../../dist/modules/index.js");
const { Failure } = await import("../../dist/modules/bridge/calls/failure.js");
const { Session } = await import("../../dist/modules/bridge/session.js");
const { ArrayStatus } = await import("../../dist/modules/bridge/status.js");
const { addon } = await import("../../dist/modules/native/addon.js");
const { FrameAssembler } = await import("../../dist/modules/remote/frame-assembler.js");
const { dtypeInfo } = await import("../../dist/modules/tensor/dtype.js");

const BODY = 0;
const LIMIT = 1 << 20;
const MICROSECONDS_PER_INPUT = 10e6;

const ignore = () => {};
const transport = { listen: ignore, send: ignore, sendControl: ignore, setBusy: ignore, close: ignore };
const status = new ArrayStatus();
const options = {
  transport,
  status,
  gracePeriod: 1,
  kill: ignore,
  flushOutput: ignore,
  installCommand: () => "install",
};

function someTensors() {
  const create = (dtype, shape) => addon.tensorCreate(dtypeInfo(dtype).index, shape, true);
  return [create("uint8", [18]), create("int64", [2]), create("int64", [1, 2])];
}

/** The message arrives while call 1 waits. */
function receive({ tensors, body }) {
  const session = new Session(options);
  const made = [];
  const outcomes = [];
  const scope = { track: (item) => made.push(item) };
  const call = { target: "@next", caller: session, scope, resolve: (outcome) => outcomes.push(outcome) };
  session.submit(call, (outgoing, id) => outgoing.encodeCall(id, 0, "@next", []));
  session.receive(tensors, body, 0, body.length);
  session.close(() => new TensorspanError("ERR_WORKER_CLOSED", "It is closed."));
  for (const item of made) item[Symbol.dispose]();
  assert.equal(outcomes.length, 1, "A call settles once.");
  if (outcomes[0] instanceof Failure && !(outcomes[0].error instanceof TensorspanError)) throw outcomes[0].error;
}

/** Each step is a kind, a length of two bytes and a payload. */
function takeSteps(input) {
  const assembler = new FrameAssembler(ignore, LIMIT);
  for (let at = 0; at + 3 <= input.length;) {
    const [kind, payload] = [input[at] % 5, input.subarray(at + 3, at + 3 + input.readUInt16LE(at + 1))];
    at += 3 + payload.length;
    let received;
    try {
      received = kind === BODY ? { tensors: someTensors(), body: payload } : assembler.take(kind, payload);
    } catch (error) {
      // The assembler refuses with a plain Error, so a TypeError or a RangeError is a slip.
      if (error.constructor !== Error) throw error;
      break;
    }
    if (received) receive(received);
  }
  assembler.close();
}

assert.match(Object.keys(globalThis.__coverage__).join(), /\/decode\.js/, "The decoder has counters.");
// Statements are counted in `s`, and each arm of a branch in `b`.
const tables = Object.values(globalThis.__coverage__).flatMap(({ s, b }) => [s, ...Object.values(b)]);
const cells = tables.flatMap((table) => Object.keys(table).map((key) => [table, Number(key)]));
const counters = Buffer.alloc(cells.length);

const rejections = [];
process.on("unhandledRejection", (reason) => rejections.push(reason));

function target(input) {
  const start = process.cpuUsage();
  try {
    takeSteps(input);
    // The event loop never turns, so this runs the promise jobs.
    process._tickCallback();
    assert.deepEqual(rejections, []);
    assert.ok(process.cpuUsage(start).user < MICROSECONDS_PER_INPUT, "An input takes bounded time.");
  } catch (error) {
    console.error(error);
    return false;
  }
  cells.forEach(([table, key], index) => {
    counters[index] = Math.min(table[key], 255);
    table[key] = 0;
  });
  return true;
}

// A module's body is itself a promise job, within which no other could run.
setImmediate(() => createRequire(import.meta.url)(process.argv[2])(process.argv.slice(2), counters, target));
