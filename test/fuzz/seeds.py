"""`seeds.py FOLDER MOST_BYTES TARGET...` writes each target's first inputs to FOLDER/TARGET, and its words beside."""

import sys
from pathlib import Path

from dictionary import dictionary_for

TESTS = Path(__file__).parents[2] / "python/tests"
sys.path += [str(TESTS), str(TESTS / "formats")]


def seeds_for(target):
    from message_seeds import SEEDS

    if target not in SEEDS:
        # This one takes seconds, as it imports PyTorch.
        from checkpoint_seeds import SEEDS
    return SEEDS[target]()


_, root, most_bytes, *targets = sys.argv
for target in targets:
    (folder := Path(root, target)).mkdir(parents=True)
    if words := dictionary_for(target):
        folder.with_suffix(".dict").write_text(words)
    for number, seed in enumerate(seeds_for(target)):
        if len(seed) <= int(most_bytes):
            (folder / f"{number:03}").write_bytes(seed)
