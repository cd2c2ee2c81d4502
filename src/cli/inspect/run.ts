import { type Checkpoint, open } from "../../checkpoint/checkpoint.js";
import { measure } from "../../checkpoint/inspection.js";
import { Exit } from "../exit.js";
import { print, printJson, warn } from "../output.js";
import { matcher } from "../pattern.js";
import { withProgress } from "../progress.js";
import { nameOfSource, type SourceFlags, toHeaders, toSource } from "../sources.js";
import { quote } from "../text.js";
import { type Contents, readContents, type Row, totalsOf } from "./contents.js";
import type { ReportOptions } from "./report.js";

export interface InspectOptions extends ReportOptions, SourceFlags {
  filter?: string[];
  json?: boolean;
}

async function addStatistics(checkpoint: Checkpoint, rows: readonly Row[]): Promise<void> {
  const readable = rows.filter((row) => row.unreadable === null);
  const wanted = [...new Map(readable.map(({ position, bytes }) => [position, { position, bytes }])).values()];
  const results = await withProgress("Reading", (options) => measure(checkpoint, wanted, options));
  const byPosition = new Map(wanted.map(({ position }, at) => [position, results[at]!]));
  for (const row of readable) {
    const result = byPosition.get(row.position)!;
    if ("histogram" in result) {
      row.stats = result;
    } else if (result.code === "ERR_UNSUPPORTED") {
      row.noStats = String(result.message);
    } else {
      row.unreadable = String(result.message);
      process.exitCode = Exit.failure;
    }
  }
}

function toDocument(path: string, { format, version, metadata, rows, structure }: Contents): object {
  const tensors = rows.map(({ name, info, parameters, bytes, tiedTo, unreadable, stats, noStats }) => {
    const { dtype, shape, layout, storedSize: storedBytes, encoding, checksum, device, file, attributes } = info;
    const stored = { storedBytes, encoding, checksum, device, file, attributes };
    return { name, dtype, shape, layout, parameters, bytes, ...stored, tiedTo, unreadable, stats, noStats };
  });
  return { path, format, version, totals: totalsOf(rows), metadata, tensors, structure };
}

export async function inspect(source: string, options: InspectOptions): Promise<void> {
  const checkpoint = await open(toSource(source), { headers: toHeaders(options) });
  const path = nameOfSource(source);
  try {
    const contents = readContents(checkpoint, options.filter && matcher(options.filter));
    if (options.filter && contents.leaves.length === 0 && Object.keys(contents.metadata).length === 0) {
      warn(`Nothing matches ${options.filter.map(quote).join(" or ")}. To match part of a word, put * around it.`);
    }
    if (options.stats) await addStatistics(checkpoint, contents.rows);
    if (options.json) return printJson(toDocument(path, contents));
    const { report } = await import("./report.js");
    print(report(path, contents, options));
  } finally {
    checkpoint.close();
  }
}
