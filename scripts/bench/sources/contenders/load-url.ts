import { dispose, load } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { checkModel, type Model } from "../contents.js";
import type { Source } from "../files.js";
import { serve } from "../server.js";

export default async function trial(source: Source): Promise<Trial<Model>> {
  const [url, server] = await serve(source);
  return { ...server, call: () => load<Model>(url), check: (model) => checkModel(model, source), tidy: dispose };
}
