// vitest's global set-up: a repository of the working tree, so that changes not yet committed are tested too, and the
// tarball that a fresh clone of it packs.
import { cpSync, existsSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa } from "execa";
import { packageRoot } from "../../src/environment/index.js";
import { reusingObjects, shellIn } from "./shell.js";

export default async function setUp(project) {
  const work = realpathSync(mkdtempSync(join(tmpdir(), "tensorspan-source-")));
  const tearDown = () => rmSync(work, { recursive: true, force: true });
  try {
    const repository = await snapshot(join(work, "repository"));
    project.provide("repository", repository);
    project.provide("tarball", await pack(repository, work));
  } catch (error) {
    tearDown();
    throw error;
  }
  return tearDown;
}

async function snapshot(repository) {
  const listed = await execa({ cwd: packageRoot })`git ls-files -z --cached --others --exclude-standard`;
  for (const file of listed.stdout.split("\0")) {
    if (file && existsSync(join(packageRoot, file))) cpSync(join(packageRoot, file), join(repository, file));
  }
  const git = execa({ cwd: repository });
  await git`git init --quiet`;
  await git`git add --all`;
  await git`git -c user.name=test -c user.email=test@example.com -c commit.gpgsign=false commit --quiet -m Snapshot`;
  return repository;
}

async function pack(repository, work) {
  const clone = join(work, "clone");
  await execa`git clone --quiet ${repository} ${clone}`;
  const env = { ...reusingObjects(clone), npm_config_prefer_offline: "true", npm_config_audit: "false" };
  const { stdout } = await shellIn(clone, env)`npm pack --json --pack-destination ${work}`;
  return join(work, JSON.parse(stdout)[0].filename);
}
