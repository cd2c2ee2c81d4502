// Fails when an import runs up the layers below, or when files import each other. Imports of types count too.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { posix } from "node:path";

interface Tree {
  root: string;
  sources: RegExp;
  /** Lowest first, with "<" between. A file is in the layer that has the longest start of its path. */
  layers: string;
  /** For each import, the paths that it could mean. */
  importsOf: (file: string, text: string) => string[][];
}

const matches = (text: string, pattern: RegExp): string[][] => [...text.matchAll(pattern)].map((each) => each.slice(1));

const TREES: Tree[] = [
  {
    root: "src",
    sources: /\.[jt]s$/,
    layers: `protocol < errors < arguments < linked-list < mutex < event-loop < abort < mime < on-use < import-time
      < environment/ < setup/ < native/ < job < values/ < tensor/ < codec/
      < checkpoint/ < connection/ < process/ < bridge/ < transport/ < worker/ < local/ < pyodide/ < remote/ < pool/ < ray/ < preload/
      < start/ < index < cli`,
    importsOf: (file, text) =>
      matches(text, /(?:from |import |import\()"(\.[^"]*)\.js"/g).map(([path = ""]) =>
        [".ts", ".js"].map((ending) => posix.join(file, "..", path + ending)),
      ),
  },
  {
    root: "python/tensorspan",
    sources: /\.pyi?$/,
    layers: `_protocol < _errors < _text < _allocation < _native < _arrays/ < _memory < _display < _items/ < _values/
      < _show < _checkpoint/ < _bridge/ < _preload/ < _pyodide/ < _serve/ < _jupyter/ < _remote/ < _ray/ < _declarations/
      < __init__ __main__ _boot torch`,
    importsOf: (file, text) =>
      matches(text, /^ *from (\.+|tensorspan\b\.?)([\w.]*) import (\([^)]*|.*)/gm).flatMap(
        ([start = "", module = "", names = ""]) => {
          const base = start.startsWith(".") ? posix.join(file, "../".repeat(start.length)) : "";
          const path = posix.join(base, module.replaceAll(".", "/"));
          return matches(names, /(\w+)(?: as \w+)?/g).map(([name = ""]) =>
            [posix.join(path, name), path].flatMap((stem) =>
              [".py", ".pyi", "/__init__.py"].map((ending) => posix.normalize(stem + ending)),
            ),
          );
        },
      ),
  },
  {
    root: "native/core",
    sources: /\.(h|cpp)$/,
    layers: `base/ < os/ < cpu/ < memory/ < codec/ < tensor/ < value/ < file/ < cuda/ < dlpack/ < link/ < ring/
      < connection/ < item/ < quant/ < compute/ < matmul/ < checkpoint/ < checkpoint/shards/ < checkpoint/read/
      < checkpoint/write/ < checkpoint/convert/ < zip/ < formats/ < display/`,
    importsOf: (_file, text) => matches(text, /^#include "core\/(.*)"/gm),
  },
];

function* problemsIn({ root, sources, layers, importsOf }: Tree): Generator<string> {
  const starts = layers
    .split("<")
    .flatMap((layer, rank) => matches(layer, /(\S+)/g).map(([start = ""]) => ({ start, rank })));
  starts.sort((a, b) => b.start.length - a.start.length);
  const rankOf = (file: string): number => starts.find(({ start }) => file.startsWith(start))?.rank ?? -1;

  const graph = new Map<string, string[]>();
  for (const file of readdirSync(root, { recursive: true, encoding: "utf8" }).filter((name) => sources.test(name))) {
    if (rankOf(file) < 0) yield `${file} is in no layer`;
    const found = importsOf(file, readFileSync(`${root}/${file}`, "utf8")).flatMap(
      (paths) => paths.find((path) => existsSync(`${root}/${path}`)) ?? [],
    );
    const imports = [...new Set(found)].filter((path) => path !== file);
    for (const path of imports) if (rankOf(path) > rankOf(file)) yield `${file} imports ${path}, of a higher layer`;
    graph.set(file, imports);
  }

  const visited = new Set<string>();
  function* cyclesFrom(file: string, trail: string[]): Generator<string> {
    if (trail.includes(file)) yield `a cycle: ${[...trail.slice(trail.indexOf(file)), file].join(" > ")}`;
    if (visited.has(file)) return;
    visited.add(file);
    for (const next of graph.get(file) ?? []) yield* cyclesFrom(next, [...trail, file]);
  }
  for (const file of graph.keys()) yield* cyclesFrom(file, []);
}

for (const tree of TREES) {
  for (const problem of problemsIn(tree)) {
    console.error(`${tree.root}: ${problem}. The layers are in scripts/imports.ts.`);
    process.exitCode = 1;
  }
}
