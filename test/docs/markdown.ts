import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { packageRoot } from "../../src/environment/paths.js";

export interface Block {
  page: string;
  /** Of its first line of code, from 1. */
  line: number;
  language: string;
  code: string;
  /** The reason in a `<!-- not run: REASON -->` on the line before it. */
  excuse: string | undefined;
}

const FENCED = /^(?:<!-- not run: (.+) -->\n)? *```(.*)\n([^]*?)^ *```$/dgm;

/** The README and the manual, from the repository's root. */
export const PAGES = [
  "README.md",
  ...readdirSync(join(packageRoot, "docs"), { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".md"))
    .map((file) => `docs/${file}`),
];

export function read(file: string) {
  return readFileSync(join(packageRoot, file), "utf8");
}

export function blocksOf(page: string): Block[] {
  const text = read(page);
  return [...text.matchAll(FENCED)].map(({ 1: excuse, 2: language, 3: code, indices }) => {
    return { page, line: text.slice(0, indices[3][0]).split("\n").length, language, code, excuse };
  });
}

export function proseOf(page: string) {
  return read(page).replace(FENCED, "");
}

/** Whether a block is a program, or uses one of the package's two commands. */
export function isSample({ language, code }: Block) {
  if (language === "sh") return /^(npx |python -m )?tensorspan /m.test(code);
  return ["ts", "js", "python", "console"].includes(language);
}
