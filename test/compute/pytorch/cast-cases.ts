import { readFileSync } from "node:fs";
import { join } from "node:path";
import { dtypeTable } from "../../../src/tensor/dtype.js";
import { scope, tensor } from "../../../src/tensor/index.js";
import { digest } from "../support.js";

export function read(folder, name, type) {
  return tensor(new type.array(new Uint8Array(readFileSync(join(folder, name))).buffer), { dtype: type.name });
}

export function castDigests(folder) {
  const digests = {};
  for (const from of dtypeTable) {
    const source = read(folder, from.name, from);
    for (const { name } of dtypeTable) digests[`${from.name} to ${name}`] = scope(() => digest([source.astype(name)]));
  }
  return digests;
}
