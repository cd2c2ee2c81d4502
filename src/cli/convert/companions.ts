import { randomUUID } from "node:crypto";
import { lstatSync, statSync } from "node:fs";
import { copyFile, rename, rm } from "node:fs/promises";
import type { ConvertNote, ConvertReport } from "../../checkpoint/convert.js";
import { quote } from "../text.js";

/** Configuration, tokenizers, model code and licences. Anything else may be the same weights in another format. */
const COMPANION = /\.(json|txt|md|model|tiktoken|jinja|py|ya?ml)$|^(LICENSE|NOTICE)/;

async function copyWhole(from: string, folder: string, name: string): Promise<void> {
  // Renaming also replaces a symbolic link, where copying would write through it.
  const temporary = `${folder}/.${randomUUID()}.tmp`;
  try {
    await copyFile(from, temporary);
    await rename(temporary, `${folder}/${name}`);
  } finally {
    await rm(temporary, { force: true });
  }
}

function noteOn(code: string, message: string, names: string[]): ConvertNote[] {
  return names.length > 0 ? [{ code, message: `${message}: ${names.map(quote).join(", ")}.`, names }] : [];
}

/** From a model's folder to a folder, copies the files that go with the weights. Gives the notes as they then are. */
export async function copyCompanions(
  source: string,
  target: string,
  report: ConvertReport,
  replaces: boolean,
): Promise<ConvertNote[]> {
  const others = report.notes.find((note) => note.code === "files");
  if (!others || !statSync(target, { throwIfNoEntry: false })?.isDirectory()) return report.notes;
  const [copied, present, left]: [string[], string[], string[]] = [[], [], []];
  for (const name of others.names) {
    const from = `${source}/${name}`;
    if (!COMPANION.test(name) || !statSync(from, { throwIfNoEntry: false })?.isFile()) left.push(name);
    else if (!replaces && lstatSync(`${target}/${name}`, { throwIfNoEntry: false })) present.push(name);
    else copied.push(name);
  }
  for (const name of copied) await copyWhole(`${source}/${name}`, target, name);
  const mayBeStale = report.cast + report.dequantized > 0 && copied.includes("config.json");
  return [
    ...report.notes.filter((note) => note !== others),
    ...noteOn("copied", mayBeStale ? "Copied unchanged, so config.json may name the old dtype" : "Copied", copied),
    ...noteOn("files", "Already in the target, and not replaced without --force", present),
    ...noteOn("files", "Not copied", left),
  ];
}
