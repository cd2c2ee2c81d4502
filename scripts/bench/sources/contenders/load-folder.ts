import { dispose, load } from "tensorspan";
import type { Trial } from "../../harness/types.js";
import { checkModel, type Model } from "../contents.js";
import type { Source } from "../files.js";

export default function trial(source: Source): Trial<Model> {
  return { call: () => load<Model>(source.folder), check: (model) => checkModel(model, source), tidy: dispose };
}
