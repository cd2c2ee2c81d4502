import { open } from "../../checkpoint/checkpoint.js";
import { outlineOf } from "../../checkpoint/inspection.js";
import type { RequestHeaders } from "../../checkpoint/sources/source.js";
import { FormatError, TensorspanError } from "../../errors.js";
import { color } from "../color.js";
import { terminalWidth, wrap } from "../columns.js";
import { Exit } from "../exit.js";
import { print, printJson } from "../output.js";
import { withProgress } from "../progress.js";
import { nameOfSource, toSource } from "../sources.js";
import { escape, formatCount, plural } from "../text.js";

interface Sound {
  path: string;
  status: "ok";
  format: string;
  /** Tensors whose checksums match, and those that could be read but have none that we know. */
  checked: number;
  unchecked: number;
  unreadable: { name: string; reason: string }[];
}

interface Unsound {
  path: string;
  status: "damaged" | "failed";
  error: { code: string; message: string };
}

const MOST_UNREADABLE = 10;
const OUTCOMES = {
  ok: { exitCode: Exit.success, paint: color.green },
  damaged: { exitCode: Exit.finding, paint: color.red },
  failed: { exitCode: Exit.failure, paint: color.red },
};

async function check(source: string, headers: RequestHeaders): Promise<Sound | Unsound> {
  const path = nameOfSource(source);
  try {
    const checkpoint = await open(toSource(source), { headers });
    try {
      const { checked, unchecked } = await withProgress(path, (options) => checkpoint.verify(options));
      const unreadable = outlineOf(checkpoint).refusals.flatMap((reason, position) => {
        const name = checkpoint.names[position]!;
        return reason !== null && checkpoint.info(name).aliasOf === null ? [{ name, reason }] : [];
      });
      const { format } = checkpoint;
      return { path, status: "ok", format, checked, unchecked: unchecked - unreadable.length, unreadable };
    } finally {
      checkpoint.close();
    }
  } catch (error) {
    if (!(error instanceof TensorspanError)) throw error;
    const { code, message } = error;
    return { path, status: error instanceof FormatError ? "damaged" : "failed", error: { code, message } };
  }
}

function findings(result: Sound | Unsound): string[] {
  if (result.status !== "ok") return [result.error.message];
  const { checked, unchecked, unreadable } = result;
  const lines: string[] = [];
  if (checked > 0) lines.push(`Checksums match for ${plural(checked, "tensor")}.`);
  if (unchecked > 0) {
    lines.push(
      `No checksum for ${plural(unchecked, "tensor")}: the structure is sound, but a changed value would not show.`,
    );
  }
  for (const { name, reason } of unreadable.slice(0, MOST_UNREADABLE)) lines.push(`Not checked: ${name}: ${reason}`);
  if (unreadable.length > MOST_UNREADABLE)
    lines.push(`Not checked: ${formatCount(unreadable.length - MOST_UNREADABLE)} more.`);
  return lines.length > 0 ? lines : ["It has no tensors."];
}

/** Goes on after a bad file. The exit code is the highest of theirs. */
export async function verify(sources: readonly string[], headers: RequestHeaders, asJson: boolean): Promise<void> {
  const files: (Sound | Unsound)[] = [];
  for (const source of sources) {
    const result = await check(source, headers);
    files.push(result);
    if (asJson) continue;
    print(`${escape(result.path)}: ${OUTCOMES[result.status].paint(result.status)}`);
    print(findings(result).flatMap((line) => wrap(escape(line), terminalWidth(), "  ")));
  }
  if (asJson) printJson({ ok: files.every(({ status }) => status === "ok"), files });
  process.exitCode = Math.max(...files.map(({ status }) => OUTCOMES[status].exitCode));
}
