// Writes the constants of protocol/constants.json as TypeScript, Python and C++. With --check, it writes nothing, and
// fails when one of those files is out of date.
import { existsSync, readFileSync, writeFileSync } from "node:fs";

interface Constants {
  numbers: Record<string, { value: number; about: string }>;
  /** The names of a list stand for consecutive integers, which start at `first` or else at 0. */
  lists: Record<string, { about: string; first?: number; names: string[] }>;
}

type Members = [name: string, value: number][];

interface Language {
  path: string;
  start: string;
  number: (name: string, value: number, about: string) => string;
  list: (name: string, members: Members, about: string) => string;
  end?: string;
}

const NOTICE =
  "The constants of protocol/README.md. scripts/protocol.ts writes this file from protocol/constants.json.";

const upperSnake = (name: string): string => name.replaceAll(/(?<=.)[A-Z]/g, "_$&").toUpperCase();
const pascal = (name: string): string => name.charAt(0).toUpperCase() + name.slice(1);
const lines = (members: Members, line: (name: string, value: number) => string): string =>
  members.map((member) => line(...member)).join("\n");

const LANGUAGES: Language[] = [
  {
    path: "src/protocol.ts",
    start: `// ${NOTICE}`,
    number: (name, value, about) => `/** ${about} */\nexport const ${upperSnake(name)} = ${value};`,
    list: (name, members, about) =>
      `/** ${about} */\nexport const ${name} = {\n${lines(members, (key, value) => `  ${key}: ${value},`)}\n} as const;`,
  },
  {
    // A list is not a class here, because Python 3.11 reads a module's attribute faster than a class's.
    path: "python/tensorspan/_protocol.py",
    start: `"""${NOTICE}"""\n\nfrom typing import Final`,
    number: (name, value, about) => `# ${about}\n${upperSnake(name)}: Final = ${value}`,
    list: (name, members, about) =>
      `# ${about}\n${lines(members, (key, value) => `${upperSnake(name)}_${upperSnake(key)}: Final = ${value}`)}`,
  },
  {
    path: "native/core/base/protocol.h",
    start: `// ${NOTICE}\n\n#pragma once\n\n#include <cstddef>\n#include <cstdint>\n\nnamespace tensorspan::protocol {`,
    number: (name, value, about) => `/// ${about}\ninline constexpr size_t k${pascal(name)} = ${value};`,
    list: (name, members, about) =>
      `/// ${about}\nstruct ${name} {\n${lines(members, (key, value) => `  static constexpr uint8_t k${pascal(key)} = ${value};`)}\n};`,
    end: "}  // namespace tensorspan::protocol",
  },
];

function render({ numbers, lists }: Constants, language: Language): string {
  const sections = [language.start];
  for (const [name, { value, about }] of Object.entries(numbers)) sections.push(language.number(name, value, about));
  for (const [name, { about, first = 0, names }] of Object.entries(lists)) {
    const members: Members = names.map((member, index) => [member, first + index]);
    sections.push(language.list(name, members, about));
  }
  if (language.end !== undefined) sections.push(language.end);
  return `${sections.join("\n\n")}\n`;
}

// oxlint-disable-next-line typescript/no-unsafe-type-assertion -- The file is part of this repository.
const constants = JSON.parse(readFileSync("protocol/constants.json", "utf8")) as Constants;
for (const language of LANGUAGES) {
  const { path } = language;
  const text = render(constants, language);
  if (existsSync(path) && readFileSync(path, "utf8") === text) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} differs from protocol/constants.json. Edit only the latter, and run scripts/protocol.ts.`);
    process.exitCode = 1;
  } else {
    writeFileSync(path, text);
  }
}
