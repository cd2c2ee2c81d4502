"""Saves numbered versions of a checkpoint, as training programs do. Every element of version N is N."""

import time

import numpy
import safetensors.torch
import torch
import torch.distributed.checkpoint as distributed


def state(step):
    return {f"w{index}": torch.full((100_000,), float(step)) for index in range(4)}


def save_pretrained(step, path):
    from transformers import GPT2Config, GPT2Model

    model = GPT2Model(GPT2Config(n_layer=1, n_embd=8, n_head=1, vocab_size=64, bos_token_id=0, eos_token_id=0))
    for parameter in model.parameters():
        parameter.data.fill_(step)
    model.save_pretrained(path, max_shard_size="2KB")


WRITERS = {
    "torch.save": lambda step, path: torch.save(state(step), path),
    "legacy torch.save": lambda step, path: torch.save(state(step), path, _use_new_zipfile_serialization=False),
    "save_file": lambda step, path: safetensors.torch.save_file(state(step), path),
    "savez": lambda step, path: numpy.savez(path, **{name: each.numpy() for name, each in state(step).items()}),
    "distributed": lambda step, path: distributed.save(
        state(step), storage_writer=distributed.FileSystemWriter(path, thread_count=2, sync_files=False), no_dist=True
    ),
    "save_pretrained": save_pretrained,
}


def train(writer, path, steps):
    for step in range(1, steps + 1):
        WRITERS[writer](step, path)
        time.sleep(0.01 * (step % 5))
