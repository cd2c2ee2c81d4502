"""examples/sentiment in plain Python. It prints the same lines."""

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

MODEL = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
REVIEWS = {
    "A warm, funny film that I would gladly see again.": "POSITIVE",
    "Two hours that I will never get back.": "NEGATIVE",
    "The soundtrack is sick.": "POSITIVE",
    "A perfect cure for insomnia.": "NEGATIVE",
}

model = AutoModelForSequenceClassification.from_pretrained(MODEL)
encoding = AutoTokenizer.from_pretrained(MODEL)(list(REVIEWS), padding=True, return_tensors="pt")


def classify():
    model.eval()
    with torch.no_grad():
        best = model(**encoding).logits.softmax(-1).max(-1)
    for text, score, index in zip(REVIEWS, best.values.tolist(), best.indices.tolist(), strict=True):
        print(f"{model.config.id2label[index]} {score:.6f} {text}")


classify()

torch.manual_seed(0)
model.train()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
labels = torch.tensor([model.config.label2id[label] for label in REVIEWS.values()])
for step in range(1, 5):
    loss = model(**encoding, labels=labels).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"Step {step}: loss {loss.item():.6f}")

classify()
