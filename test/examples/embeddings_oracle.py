"""Prints the vectors of the texts on standard input, from sentence-transformers alone."""

import json
import sys

from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
print(json.dumps(model.encode(json.load(sys.stdin.buffer), normalize_embeddings=True).tolist()))
