// The recipe of docs/diagnostics.md, against OpenTelemetry's own SDK.
import { tracingChannel } from "node:diagnostics_channel";
import { context, SpanStatusCode, trace } from "@opentelemetry/api";
import { AsyncLocalStorageContextManager } from "@opentelemetry/context-async-hooks";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { pool, spawn } from "../../src/index.js";
import { failureOf } from "../process/support.js";
import { python } from "../support.js";

const exporter = new InMemorySpanExporter();
const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer("test");
const manager = new AsyncLocalStorageContextManager();
context.setGlobalContextManager(manager);

const calls = tracingChannel<any, any>("tensorspan:call");
calls.start.bindStore(manager["_asyncLocalStorage"], (call) => {
  call.span = tracer.startSpan(call.target);
  return trace.setSpan(context.active(), call.span);
});
calls.asyncEnd.subscribe((call: any) => {
  if ("error" in call) call.span.setStatus({ code: SpanStatusCode.ERROR, message: String(call.error) });
  call.span.setAttributes({ "process.pid": call.pid, "tensorspan.queue_ms": call.queueTime }).end();
});

function inSpan(name, action) {
  return tracer.startActiveSpan(name, (span) => action().finally(() => span.end()));
}

/** Each finished span that has no child, after its ancestors. */
function paths() {
  const spans = exporter.getFinishedSpans();
  const parentOf = (span) => spans.find((each) => each.spanContext().spanId === span.parentSpanContext?.spanId);
  const pathOf = (span) => (parentOf(span) ? `${pathOf(parentOf(span))} > ${span.name}` : span.name);
  const leaves = spans.filter((span) => !spans.some((each) => parentOf(each) === span));
  return leaves.map(pathOf).toSorted((a, b) => a.localeCompare(b));
}

describe.each([
  ["a worker", () => spawn({ python })],
  ["a pool", () => pool({ python, size: 1 })],
])("%s", (_, start) => {
  let py;
  beforeAll(async () => void (py = await start()));
  afterAll(() => py.close());
  beforeEach(() => exporter.reset());

  test("nests each call under its own request, and a callback's spans under the call", async () => {
    const request = (name) =>
      inSpan(name, async () => {
        await py.call("operator:call", [() => inSpan(`${name}'s callback`, () => py.call("builtins:abs", [-1]))]);
        await py.call("builtins:len", [name]);
      });
    await Promise.all([request("a"), request("b")]);
    expect(paths()).toEqual([
      "a > builtins:len",
      "a > operator:call > a's callback > builtins:abs",
      "b > builtins:len",
      "b > operator:call > b's callback > builtins:abs",
    ]);
  });

  test("nests a block's calls under the block", async () => {
    const block = () => py.call("builtins:abs", [-1]);
    await inSpan("a", () => py.with(py.call("contextlib:nullcontext"), block));
    expect(paths()).toEqual(["a > @with > builtins:abs", "a > contextlib:nullcontext"]);
  });

  test("ends the span of a call that fails, is cancelled or cannot be sent", async () => {
    await failureOf(py.call("builtins:int", ["x"]));
    await failureOf(py.call("time:sleep", [60], { timeout: 1 }));
    await failureOf(py.call("builtins:id", [], { signal: AbortSignal.abort() }));
    await failureOf(py.call("builtins:id", [/a/]));
    const spans = exporter.getFinishedSpans();
    expect(spans.map(({ status }) => status.code)).toEqual(Array(4).fill(SpanStatusCode.ERROR));
    expect(spans[0].status.message).toContain("ValueError");
    expect(spans[0].attributes["process.pid"]).toBe(await py.call("os:getpid"));
  });
});
