import { expect, test } from "vitest";
import { VERSION } from "../../src/protocol.js";
import { decode } from "../../src/codec/decode.js";
import { MessageEncoder } from "../../src/codec/message-encoder.js";
import { pack, unpack } from "../../src/values/msgpack.js";
import { expectError } from "../support.js";
import { build, vectors } from "./vectors.js";

class PlainEncoder extends MessageEncoder {
  isFor = () => false;

  referToKept(): never {
    throw new Error("No vector has a reference.");
  }

  encodeFunction(): never {
    throw new Error("No vector has a function.");
  }
}

const nothing = { tensor: () => undefined, handle: () => undefined, function: () => undefined, kept: () => undefined };
const read = (hex) => decode(unpack(Buffer.from(hex, "hex")), nothing, "value");

test("the vectors are for this version", () => {
  expect(vectors.version).toBe(VERSION);
});

test.each(vectors.values.filter(({ readers }) => readers.includes("host")))("reads $name", ({ hex, value }) => {
  expect(read(hex)).toStrictEqual(build(value));
});

test.each(vectors.values.filter(({ writers }) => writers.includes("host")))("writes $name", ({ hex, value }) => {
  expect(pack(new PlainEncoder().encode(build(value, true), "value")).toString("hex")).toBe(hex);
});

const withClasses = vectors.values.filter(({ value }) => /"(instance|record)"/.test(JSON.stringify(value)));
test.each(withClasses)("writes back $name as it was read", ({ hex }) => {
  expect(pack(new PlainEncoder().encode(read(hex), "value")).toString("hex")).toBe(hex);
});

test.each(vectors.invalidValues)("refuses $name", ({ hex, error }) => {
  expectError(() => read(hex), error);
});
