"""all-MiniLM-L6-v2, used as its model card shows: the mean of a text's token embeddings, at unit length."""

import random
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer
from transformers.utils import logging

NAME = "sentence-transformers/all-MiniLM-L6-v2"
_WORDS = "the a parcel train left reached depot harbour at before dawn noon and should arrive late with new driver"

logging.disable_progress_bar()
logging.set_verbosity_error()
tokenizer = AutoTokenizer.from_pretrained(NAME)
model = AutoModel.from_pretrained(NAME).eval()


def predict(texts: list[str]) -> torch.Tensor:
    tokens = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        sums = (model(**tokens).last_hidden_state * tokens["attention_mask"].unsqueeze(-1)).sum(1)
        return torch.nn.functional.normalize(sums)


def predict_one(text: str) -> torch.Tensor:
    return predict([text])[0]


def from_json(value: Any) -> Any:
    return value


def make_inputs(count: int) -> list[str]:
    chance = random.Random(0)
    return [" ".join(chance.choices(_WORDS.split(), k=chance.randint(8, 16))) for _ in range(count)]
