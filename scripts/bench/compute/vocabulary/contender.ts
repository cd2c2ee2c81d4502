import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { open } from "tensorspan";
import { requirePeer } from "../../harness/peer.js";
import type { Trial } from "../../harness/types.js";

export interface Input {
  library: "tensorspan" | "@huggingface/gguf";
  path: string;
  count: number;
}

type Read = (path: string) => Promise<unknown>;
const KEY = "tokenizer.ggml.tokens";

async function readWithTensorspan(path: string): Promise<unknown> {
  using checkpoint = await open(path);
  return checkpoint.metadata[KEY];
}

function peerReader(): Read {
  const { gguf } = requirePeer("@huggingface/gguf");
  return async (path) => (await gguf(path, { allowLocalFile: true })).metadata[KEY];
}

export default function trial({ library, path, count }: Input): Trial<string[]> {
  const read = library === "tensorspan" ? readWithTensorspan : peerReader();
  return {
    async call() {
      const tokens = await read(path);
      assert.ok(Array.isArray(tokens));
      return tokens;
    },
    consume(tokens) {
      let length = 0;
      for (const token of tokens) length += token.length;
      assert.ok(length > count);
    },
    check(tokens) {
      assert.equal(tokens.length, count);
      // In bytes, because the harness lets the contenders' numbers differ by a little.
      return [...createHash("sha256").update(tokens.join("\n")).digest()];
    },
  };
}
