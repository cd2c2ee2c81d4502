"""What transformers makes of a text."""

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer


def run(name, text, count):
    tokenizer = AutoTokenizer.from_pretrained(name)
    model = AutoModelForCausalLM.from_pretrained(name).eval()
    tokens = tokenizer(text, return_tensors="pt").input_ids
    with torch.no_grad():
        logits = model(tokens).logits[0]
        continued = model.generate(tokens, max_new_tokens=count, do_sample=False)[0]
    return {"tokens": tokens[0].tolist(), "logits": logits, "text": tokenizer.decode(continued)}
