// The version's home is package.json, and `npm version` runs this after it has changed that. The Python package needs
// copies, because neither a wheel nor Pyodide has package.json.
import { readFileSync, writeFileSync } from "node:fs";

const { version } = JSON.parse(readFileSync("package.json", "utf8"));
for (const path of ["pyproject.toml", "python/tensorspan/__init__.py"]) {
  writeFileSync(path, readFileSync(path, "utf8").replace(/^((?:__)?version(?:__)?) = .*$/m, `$1 = "${version}"`));
}
