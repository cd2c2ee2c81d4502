import { createHash } from "node:crypto";
import { open } from "tensorspan";
import { requirePeer } from "../../harness/peer.js";
import type { Trial } from "../../harness/types.js";
import { checkShapes, type Shapes } from "../contents.js";
import type { Source } from "../files.js";
import { serve } from "../server.js";

export interface Input {
  library: keyof typeof LISTERS;
  source: Source;
}

interface Listing {
  shapes: Shapes;
  metadata: Record<string, unknown>;
}

const LISTERS = {
  async tensorspan(url: URL): Promise<Listing> {
    using checkpoint = await open(url);
    const shapes = Object.fromEntries(checkpoint.names.map((name) => [name, checkpoint.info(name).shape]));
    return { shapes, metadata: checkpoint.metadata };
  },

  async "@huggingface/gguf"(url: URL): Promise<Listing> {
    const { metadata, tensorInfos } = await requirePeer("@huggingface/gguf").gguf(url.href);
    const shapes: Shapes = {};
    for (const { name, shape } of tensorInfos) shapes[name] = shape.map(Number).toReversed();
    return { shapes, metadata };
  },

  async "@huggingface/hub"(url: URL): Promise<Listing> {
    const parsed = await requirePeer("@huggingface/hub").parseSafetensorsMetadata({
      repo: "owner/model",
      hubUrl: url.origin,
      path: url.pathname.slice(1),
      useSafetensorsMetadataEndpoint: false,
    });
    const headers: Record<string, { shape: number[] }>[] = parsed.sharded
      ? Object.values(parsed.headers)
      : [parsed.header];
    const tensors = headers.flatMap(Object.entries).filter(([name]) => name !== "__metadata__");
    return { shapes: Object.fromEntries(tensors.map(([name, { shape }]) => [name, shape])), metadata: {} };
  },
};

export default async function trial({ library, source }: Input): Promise<Trial<Listing>> {
  const [url, server] = await serve(source);
  return {
    ...server,
    call: () => LISTERS[library](url),
    check({ shapes, metadata }) {
      checkShapes(shapes, source);
      const tokenizer = JSON.stringify([metadata["tokenizer.ggml.tokens"], metadata["tokenizer.ggml.merges"]]);
      // In bytes, because the harness lets the contenders' numbers differ by a little.
      return [...createHash("sha256").update(tokenizer).digest()];
    },
  };
}
