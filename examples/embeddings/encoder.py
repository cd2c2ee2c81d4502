from typing import Annotated

import torch
from sentence_transformers import SentenceTransformer
from transformers.utils import logging

logging.disable_progress_bar()
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")


def encode(texts: list[str]) -> Annotated[torch.Tensor, torch.float32]:
    """One row of unit length for each text. A text that is refused fails only its own request."""
    for text in texts:
        text.encode()  # Half of a surrogate pair raises a ValueError here, and an obscure error in the tokenizer.
    return model.encode(texts, convert_to_tensor=True, normalize_embeddings=True)
