"""Prints the vectors and continuations that standard input asks for, from the models' own libraries alone."""

import json
import sys

from sentence_transformers import SentenceTransformer
from transformers import AutoModelForCausalLM, AutoTokenizer

request = json.load(sys.stdin.buffer)
encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
tokenizer = AutoTokenizer.from_pretrained("distilbert/distilgpt2")
writer = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2")


def continuation(prompt):
    inputs = tokenizer(prompt, return_tensors="pt")
    tokens = writer.generate(**inputs, max_new_tokens=request["maxTokens"], no_repeat_ngram_size=3)
    return tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)


vectors = encoder.encode(request["texts"], normalize_embeddings=True).tolist()
print(json.dumps([vectors, [continuation(prompt) for prompt in request["prompts"]]]))
