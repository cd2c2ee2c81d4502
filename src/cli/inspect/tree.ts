import { formatCount } from "../text.js";
import { type Leaf, nameOf, type Row } from "./contents.js";
import { show } from "./values.js";

export interface Node {
  /** Not escaped. */
  label: string;
  /** What joins it to its parent's label. */
  separator: string;
  className?: string | undefined;
  leaf?: Leaf;
  children: Node[];
  /** The siblings that are the same but for their numbers, for which it stands too. */
  repeats: Node[];
}

/** A name is not split into more levels than this. */
const MOST_PARTS = 16;
/** Fewer like leaves than this read as quickly unfolded. */
const FEWEST_FOLDED_LEAVES = 4;
const MOST_RANGES = 4;

function createNode(label: string, separator = "."): Node {
  return { label, separator, children: [], repeats: [] };
}

function partsOf(key: string): [separator: string, label: string][] {
  // "a.b/c" gives "a", ".", "b", "/", "c".
  const tokens = key.split(/([./])/);
  if (tokens.includes("") || tokens.length > 2 * MOST_PARTS) return [[".", key]];
  return tokens.flatMap((label, at) => (at % 2 === 0 ? [[tokens[at - 1] ?? ".", label] as [string, string]] : []));
}

export function flatList(leaves: readonly Leaf[]): Node[] {
  return leaves.map((leaf) => ({ ...createNode("row" in leaf ? leaf.row.name : nameOf(leaf.path)), leaf }));
}

/** The keys of tensors branch at their dots and slashes. */
export function buildTree(leaves: readonly Leaf[]): Node[] {
  const root = createNode("");
  const branches = new Map<Node, Map<string, Node>>();
  for (const leaf of leaves) {
    let parent = root;
    leaf.path.forEach(({ key, className }, depth) => {
      const isLast = depth === leaf.path.length - 1;
      const parts = isLast && "row" in leaf ? partsOf(key) : [[".", key] as const];
      parts.forEach(([separator, label], at) => {
        if (isLast && at === parts.length - 1)
          return void parent.children.push({ ...createNode(label, separator), leaf });
        const known = branches.get(parent) ?? new Map<string, Node>();
        branches.set(parent, known);
        if (!known.has(label)) {
          const branch = { ...createNode(label, separator), className };
          known.set(label, branch);
          parent.children.push(branch);
        }
        parent = known.get(label)!;
      });
    });
  }
  return root.children;
}

/** "layer_12" is "layer_" and 12. */
function numbered({ label }: Node): [prefix: string, number: number] | undefined {
  const digits = /(?<!\d)\d{1,9}$/.exec(label);
  return digits ? [label.slice(0, digits.index), Number(digits[0])] : undefined;
}

/** The numbered siblings that share a prefix, in the order of their numbers. Any other is a family by itself. */
function familiesOf(nodes: readonly Node[]): Node[][] {
  const families = new Map<string | Node, Node[]>();
  for (const node of nodes) {
    const key = numbered(node)?.[0] ?? node;
    if (!families.get(key)?.push(node)) families.set(key, [node]);
  }
  return [...families.values()].map((family) => family.toSorted((a, b) => numbered(a)![1] - numbered(b)![1]));
}

/** Equal for two nodes that would be printed alike, apart from their own labels. */
function signatureOf({ leaf, className, children }: Node): string {
  if (!leaf) return `${className}{${children.map((child) => `${child.label}:${signatureOf(child)}`).join()}}`;
  if ("value" in leaf) return show(leaf.value);
  const { info, bytes, tiedTo, unreadable } = leaf.row;
  return [info.dtype, info.layout, info.shape.join("x"), bytes, tiedTo, unreadable !== null].join();
}

/** "0-3,6,8-9", or with too many of those "0,2,…,30". */
function rangesOf(numbers: readonly number[]): string {
  const ranges: [number, number][] = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last?.[1] === number - 1) last[1] = number;
    else ranges.push([number, number]);
  }
  const texts = ranges.map(([first, last]) => (first === last ? `${first}` : `${first}-${last}`));
  return (texts.length > MOST_RANGES ? [texts[0], texts[1], "…", texts.at(-1)] : texts).join();
}

function fold(family: Node[]): Node[] {
  if (family.length === 1) return family;
  const groups = new Map<string, Node[]>();
  for (const node of family) {
    const signature = signatureOf(node);
    if (!groups.get(signature)?.push(node)) groups.set(signature, [node]);
  }
  const folded = new Set<Node>();
  for (const group of groups.values()) {
    const first = group[0]!;
    if (group.length < (first.leaf ? FEWEST_FOLDED_LEAVES : 2)) continue;
    first.label = `${numbered(first)![0]}[${rangesOf(group.map((node) => numbered(node)![1]))}]`;
    first.repeats = group.slice(1);
    for (const node of first.repeats) folded.add(node);
  }
  return family.filter((node) => !folded.has(node));
}

/** Puts layer 2 before layer 10, folds layers that are alike if asked to, and joins a lone child to its parent. */
export function tidy(nodes: readonly Node[], shouldFold: boolean): Node[] {
  return familiesOf(nodes)
    .flatMap((family) => (shouldFold ? fold(family) : family))
    .map((node) => {
      const children = tidy(node.children, shouldFold);
      const only = children.length === 1 ? children[0] : undefined;
      if (!only || node.className !== undefined || node.repeats.length > 0) return { ...node, children };
      return { ...only, label: node.label + only.separator + only.label, separator: node.separator };
    });
}

/** Those of the repeats too. */
export function rowsUnder(nodes: readonly Node[], rows: Row[] = []): Row[] {
  for (const { leaf, children, repeats } of nodes) {
    if (leaf && "row" in leaf) rows.push(leaf.row);
    rowsUnder(children, rows);
    rowsUnder(repeats, rows);
  }
  return rows;
}

export function timesOf({ repeats }: Node): string {
  return repeats.length > 0 ? `×${formatCount(repeats.length + 1)}` : "";
}
