import { expect, it } from "vitest";
import { expectTarballToWork } from "./project.js";
import { findNode, findPython, NODES, PYTHONS } from "./runtimes.js";

const pairs = NODES.flatMap((node) => PYTHONS.map((python) => [node, python]));

it.each(pairs)("the tarball works on Node %s with Python %s", async (node, python) => {
  const version = await expectTarballToWork(...(await Promise.all([findNode(node), findPython(python)])));
  if (node !== "latest") expect(version).toMatch(new RegExp(`^${node}`));
});
