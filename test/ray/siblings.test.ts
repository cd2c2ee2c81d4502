import { expect, test } from "vitest";
import { fixtures } from "../conformance/kind.js";
import { rayPool } from "./support.js";

test("an object keeps its class on a worker where another folder's module has that name", async () => {
  await using workers = await rayPool({ size: 2, cwd: fixtures });
  const [first, second] = await Promise.all(
    ["first", "second"].map((folder) => workers.call(`./siblings/${folder}/model.py:Model`)),
  );
  const describe = "[(type(each).__module__, each.folder()) for each in models]";
  expect(await workers.call("builtins:eval", [describe, { models: [second, first] }])).toEqual([
    ["model", "second"],
    ["model_", "first"],
  ]);
});
