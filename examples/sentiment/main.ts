// Classifies reviews with a transformers model, fine-tunes it on them for a few steps, and classifies them again.
import { kwargs, spawn, tensor } from "tensorspan";

const MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english";
const STEPS = 4;
const reviews = [
  { text: "A warm, funny film that I would gladly see again.", label: "POSITIVE" },
  { text: "Two hours that I will never get back.", label: "NEGATIVE" },
  { text: "The soundtrack is sick.", label: "POSITIVE" },
  { text: "A perfect cure for insomnia.", label: "NEGATIVE" },
];

await using py = await spawn({ arrays: "torch" });
const torch = await py.import("torch");
const transformers = await py.import("transformers");

using tokenizer = await transformers.AutoTokenizer.from_pretrained(MODEL);
using model = await transformers.AutoModelForSequenceClassification.from_pretrained(MODEL);
const labelIds: Record<string, number> = await model.config.label2id;
const labelNames: Map<number, string> = await model.config.id2label;

const texts = reviews.map(({ text }) => text);
using encoding = await tokenizer(texts, kwargs({ padding: true, return_tensors: "pt" }));

async function classify(): Promise<void> {
  await model.eval();
  const { logits } = await py.with(torch.no_grad(), () => model(kwargs(encoding)));
  const probabilities: number[][] = logits.softmax(-1).toArray();
  for (const [row, scores] of probabilities.entries()) {
    const best = Math.max(...scores);
    console.log(`${labelNames.get(scores.indexOf(best))} ${best.toFixed(6)} ${texts[row]}`);
  }
}

await classify();

await torch.manual_seed(0);
await model.train();
using optimizer = await torch.optim.AdamW(await model.parameters(), kwargs({ lr: 1e-4 }));
const ids = reviews.map(({ label }) => labelIds[label]!);
using labels = tensor(ids, { dtype: "int64" });
for (let step = 1; step <= STEPS; step++) {
  // The loss is a Tensor here, and its graph stays in Python.
  const { loss } = await model(kwargs([encoding, { labels }]));
  await loss.backward();
  await optimizer.step();
  await optimizer.zero_grad();
  console.log(`Step ${step}: loss ${loss.item().toFixed(6)}`);
}

await classify();
