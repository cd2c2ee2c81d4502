// Compares a result with what python/contents.py noted of the tensors that were saved.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import type { Tensor } from "tensorspan";
import type { Source } from "./files.js";

export type Model = Record<string, Tensor>;
export type Shapes = Record<string, readonly number[]>;

function contentsOf({ folder }: Source): Record<string, { dtype: string; shape: number[]; sha256: string }> {
  return JSON.parse(readFileSync(`${folder}.json`, "utf8"));
}

export function checkModel(model: Model, source: Source): void {
  const found = Object.entries(model).map(([name, { dtype, shape, data }]) => {
    const bytes = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    return [name, { dtype, shape, sha256: createHash("sha256").update(bytes).digest("hex") }];
  });
  assert.deepEqual(Object.fromEntries(found), contentsOf(source));
}

export function checkShapes(shapes: Shapes, source: Source): void {
  const expected = Object.entries(contentsOf(source)).map(([name, { shape }]) => [name, shape]);
  assert.deepEqual(shapes, Object.fromEntries(expected));
}
