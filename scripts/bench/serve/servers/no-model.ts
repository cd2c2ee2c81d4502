// The HTTP and JSON of our server with no tensorspan and no model, which bounds what any server on node:http can reach.
// It looks its answers up among the examples on its standard input: `no-model.ts MODEL PORT`.
import { json } from "node:stream/consumers";
import type { Example } from "../workload.js";
import { listen, withJson } from "./listen.js";

const keyOf = (input: Example["input"]): unknown => (typeof input === "string" ? input : input[0]);
const examples = (await json(process.stdin)) as Example[];
const outputs = new Map(examples.map(({ input, output }) => [keyOf(input), output]));

listen(
  Number(process.argv[3]),
  withJson((input) => outputs.get(keyOf(input))),
);
