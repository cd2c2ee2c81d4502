"""Writes a GGUF file with a vocabulary of the given size, by the gguf package."""

import random
import string
import sys

import gguf
import numpy as np


def main(path: str, count: int) -> None:
    chance = random.Random(0)
    # As in a byte-level BPE vocabulary: most tokens are words or their pieces, and some are bytes of other scripts.
    others = [chr(code) for code in range(0xA1, 0x143)]
    tokens = [
        "".join(chance.choices(others, k=chance.choice([3, 6, 9])))
        if chance.random() < 0.25
        else chance.choice(["", "\u0120"]) + "".join(chance.choices(string.ascii_lowercase, k=chance.randint(2, 10)))
        for _ in range(count)
    ]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_token_list(tokens)
    writer.add_token_scores([-float(rank) for rank in range(count)])
    writer.add_token_types([1] * count)
    for number in range(300):
        writer.add_tensor(f"blk.{number}.attn_q.weight", np.zeros((32, 32), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


main(sys.argv[1], int(sys.argv[2]))
