import { convert, type ConvertOptions, type ConvertReport } from "../../checkpoint/convert.js";
import { TensorspanError } from "../../errors.js";
import { color } from "../color.js";
import { terminalWidth, wrap } from "../columns.js";
import { print, printJson } from "../output.js";
import { withProgress } from "../progress.js";
import { nameOfSource, type SourceFlags, toHeaders, toSource } from "../sources.js";
import { escape, formatBytes, formatCount, plural } from "../text.js";

export interface ConvertFlags extends SourceFlags {
  format?: string;
  formatVersion?: string;
  dtype?: string;
  allowOverflow?: true;
  quantize?: string;
  dequantize?: true;
  root?: string;
  rename?: [from: string, to: string][];
  untie?: boolean;
  include?: string[];
  exclude?: string[];
  compress?: true;
  level?: number;
  shuffle?: true;
  checksum?: string;
  maxShardSize?: string;
  metadata?: [key: string, value: string][];
  objects?: "keep" | "data";
  strict?: true;
  force?: true;
  json?: true;
}

const RENAMED: Readonly<Record<string, string>> = { overwrite: "force", version: "format-version" };

/** The core speaks of "the option max_shard_size". Names from a file are in quotes, and stay as they are. */
function withFlags(message: string): string {
  return message.replace(/"(?:[^"\\\n]|\\.)*"|\b[Tt]he option ([a-z_]+)/g, (whole, name?: string) =>
    name ? `--${RENAMED[name] ?? name.replaceAll("_", "-")}` : whole,
  );
}

function toOptions(flags: ConvertFlags): ConvertOptions {
  const { format, formatVersion, compress, level, metadata, strict, force, json: _, header, ...same } = flags;
  return {
    ...same,
    headers: toHeaders({ header }),
    // The core checks it.
    format: format as ConvertOptions["format"],
    version: formatVersion,
    compress: level ?? compress,
    metadata: metadata && Object.fromEntries(metadata),
    strict: strict ?? false,
    overwrite: force ?? false,
  };
}

function summary(target: string, report: ConvertReport): string {
  const changes = (["cast", "quantized", "dequantized", "excluded"] as const)
    .filter((change) => report[change] > 0)
    .map((change) => `${formatCount(report[change])} ${change}`);
  const size = `${plural(report.tensors, "tensor")}, ${formatBytes(report.bytes)}`;
  return `Wrote ${escape(target)} (${report.format}): ${size}${changes.length > 0 ? `; ${changes.join(", ")}` : ""}.`;
}

export async function runConvert(source: string, target: string, flags: ConvertFlags): Promise<void> {
  const report = await withProgress("Converting", async (watched) => {
    let converted: ConvertReport;
    try {
      converted = await convert(toSource(source), target, { ...toOptions(flags), ...watched });
    } catch (error) {
      if (error instanceof TensorspanError) error.message = withFlags(error.message);
      throw error;
    }
    return { ...converted, notes: converted.notes.map((note) => ({ ...note, message: withFlags(note.message) })) };
  });
  if (flags.json) return printJson({ source: nameOfSource(source), target, ...report });
  const width = terminalWidth();
  print(wrap(summary(target, report), width));
  for (const note of report.notes) print(wrap(escape(note.message), width, "      ", `${color.yellow("note:")} `));
}
