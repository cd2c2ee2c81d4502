from typing import Annotated

import torch
from sentence_transformers import SentenceTransformer
from transformers.utils import logging

logging.disable_progress_bar()
model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def encode(texts: list[str]) -> Annotated[torch.Tensor, torch.float32]:
    """One row of unit length for each text."""
    return model.encode(texts, convert_to_tensor=True, normalize_embeddings=True).cpu()
