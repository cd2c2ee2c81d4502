// Packages that are named by an absolute path, and so can change while their name does not.

import { createHash } from "node:crypto";
import { createReadStream, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { pipeline } from "node:stream/promises";

const BUILD_FILES = ["pyproject.toml", "setup.cfg", "setup.py"];

function withoutExtras(requirement: string): string {
  return requirement.replace(/\[[\w ,.-]*\]$/, "");
}

export function isLocalFolder(requirement: string): boolean {
  if (!isAbsolute(requirement)) return false;
  return statSync(withoutExtras(requirement), { throwIfNoEntry: false })?.isDirectory() ?? false;
}

/** Empty for a file that cannot be read. The installer reports that where it matters. */
async function hashOf(path: string): Promise<string> {
  const hash = createHash("sha256");
  return await pipeline(createReadStream(path), hash).then(
    () => hash.digest("hex"),
    () => "",
  );
}

/** Hashes of what an installation does not follow: each archive, and the build files of each editable folder. */
export function hashLocalPackages(requirements: readonly string[]): Promise<string[]> {
  const files = requirements
    .filter((requirement) => isAbsolute(requirement))
    .map(withoutExtras)
    .flatMap((path) => (isLocalFolder(path) ? BUILD_FILES.map((name) => join(path, name)) : [path]));
  return Promise.all(files.map(hashOf));
}
