import { type Checkpoint, openInMode } from "../../checkpoint/checkpoint.js";
import { isFlat, outlineOf, TensorSlot } from "../../checkpoint/inspection.js";
import { isText, type TextArray } from "../../checkpoint/text-arrays.js";
import { UsageError } from "../exit.js";
import { matcher } from "../pattern.js";
import type { Watched } from "../progress.js";
import { nameOfSource, type SourceFlags, toHeaders, toSource } from "../sources.js";
import { quote } from "../text.js";
import type { Tolerance } from "./elements.js";
import { diffTensors, type Side, type Status, type TensorResult } from "./tensors.js";
import { diffValues, type Leaves, leavesOf, type ValueResult } from "./values.js";

export interface DiffOptions extends SourceFlags {
  atol?: number;
  rtol?: number;
  filter?: string[];
  /** Whether differences in metadata count. */
  metadata?: boolean;
}

export interface Diff {
  /** Whether nothing that counts differs, and everything could be read. */
  equal: boolean;
  a: { path: string; format: string };
  b: { path: string; format: string };
  tolerance: Tolerance | null;
  counts: Record<Status, number>;
  tensors: TensorResult[];
  values: ValueResult[];
  metadata: ValueResult[];
}

function slotsOf({ names }: Checkpoint): Record<string, TensorSlot> {
  return Object.fromEntries(names.map((name, position) => [name, new TensorSlot(position, name)]));
}

function sideOf(checkpoint: Checkpoint): Side & { leaves: Leaves } {
  const { structure } = outlineOf(checkpoint);
  const leaves = leavesOf(structure === undefined ? slotsOf(checkpoint) : structure);
  const tensors = new Map(checkpoint.names.map((name) => [name, name]));
  // An index may list a tied tensor once, where another file has a copy under each name.
  for (const [name, tiedTo] of leaves.ties) if (!tensors.has(name)) tensors.set(name, tiedTo);
  return { checkpoint, tensors, leaves };
}

/** An .npy file stores no name, so its array takes that of the other side's only tensor. */
function lendName(from: Side, to: Side): void {
  if (to.checkpoint.format !== "npy" || from.tensors.size !== 1) return;
  to.tensors = new Map([...from.tensors.keys()].map((name) => [name, to.checkpoint.names[0]!]));
}

/** A format that has no arrays of text keeps them as lists, so one that the other side has as a value is read as one. */
async function readTextAsValues(side: Side & { leaves: Leaves }, other: Side & { leaves: Leaves }): Promise<void> {
  const { checkpoint, tensors } = side;
  const texts = [...tensors.keys()].filter(
    (name) => !other.tensors.has(name) && isText(checkpoint.info(tensors.get(name)!)),
  );
  if (texts.length === 0) return;
  // The rows of a nested list are values of their own, whose names end with their indices.
  const valueNames = other.leaves.names;
  const asValues = new Map<string, unknown>();
  for (const name of texts) {
    const rank = checkpoint.info(tensors.get(name)!).shape.length;
    if (!Array.from({ length: rank + 1 }, (_, dims) => name + ".0".repeat(dims)).some((each) => valueNames.has(each)))
      continue;
    asValues.set(name, await checkpoint.get<TextArray>(tensors.get(name)!, { verify: true }));
    tensors.delete(name);
  }
  const structure = checkpoint.format === "npy" ? undefined : outlineOf(checkpoint).structure;
  side.leaves = leavesOf(structure === undefined ? Object.fromEntries(asValues) : structure, asValues);
}

/** The attributes of the tensors that both sides have. */
function attributesOf({ checkpoint, tensors }: Side, names: readonly string[]): Leaves {
  const attributes = names
    .map((name) => [name, checkpoint.info(tensors.get(name)!).attributes] as const)
    .filter(([, each]) => each instanceof Map || Object.keys(each).length > 0);
  return leavesOf(attributes.length === 0 ? {} : { attributes: new Map(attributes) });
}

/** Only a single PyTorch file has a place for the classes of a flat dict or of a bare tensor. */
function canHaveClasses({ checkpoint, leaves: { root } }: Side & { leaves: Leaves }): boolean {
  if (!isFlat(root, checkpoint) && !(root instanceof TensorSlot)) return true;
  return (
    checkpoint.format === "pytorch" && new Set(checkpoint.names.map((name) => checkpoint.info(name).file)).size <= 1
  );
}

export async function diff(pathA: string, pathB: string, options: DiffOptions, watched: Watched): Promise<Diff> {
  const { atol, rtol, filter } = options;
  const tolerance = atol === undefined && rtol === undefined ? undefined : { atol: atol ?? 0, rtol: rtol ?? 0 };
  const isWanted = filter ? matcher(filter) : (): boolean => true;
  const opening = { headers: toHeaders(options), signal: watched.signal };
  const a = sideOf(await openInMode(toSource(pathA), "deferred", opening));
  const b = sideOf(await openInMode(toSource(pathB), "deferred", opening));
  lendName(a, b);
  lendName(b, a);
  await readTextAsValues(a, b);
  await readTextAsValues(b, a);

  const names = [...new Set([...a.tensors.keys(), ...b.tensors.keys()])].filter(isWanted);
  // A mistyped pattern must not pass for two equal files.
  const valueNames = filter ? [a, b].flatMap(({ leaves }) => [...leaves.names]) : [];
  const idle = filter?.find((pattern) => ![...names, ...valueNames].some(matcher([pattern])));
  if (idle !== undefined) throw new UsageError(`Nothing in either checkpoint matches ${quote(idle)}.`);

  const tensors = await diffTensors([a, b], names, tolerance, watched);
  const values = diffValues(a.leaves, b.leaves, canHaveClasses(a) && canHaveClasses(b)).filter(({ name }) =>
    isWanted(name),
  );
  const shared = names.filter((name) => a.tensors.has(name) && b.tensors.has(name));
  const metadata = [
    ...diffValues(leavesOf(a.checkpoint.metadata), leavesOf(b.checkpoint.metadata), false),
    ...diffValues(attributesOf(a, shared), attributesOf(b, shared), false),
  ];
  for (const { checkpoint } of [a, b]) checkpoint.close();

  const counts = { equal: 0, close: 0, different: 0, onlyInA: 0, onlyInB: 0, unreadable: 0 };
  for (const { status } of tensors) counts[status]++;
  const isRestEqual = values.length === 0 && !(options.metadata && metadata.length > 0);
  return {
    equal: counts.equal + counts.close === tensors.length && isRestEqual,
    a: { path: nameOfSource(pathA), format: a.checkpoint.format },
    b: { path: nameOfSource(pathB), format: b.checkpoint.format },
    tolerance: tolerance ?? null,
    counts,
    tensors,
    values,
    metadata,
  };
}
