"""A worker's part in the model: arrays by key, and forked children that hold what they inherited."""

import multiprocessing
import zlib

import numpy as np

import tensorspan

held = {}
children = {}


def pattern(length, salt):
    return np.arange(length, dtype=np.int32) + np.int32(salt)


def digests():
    return {key: zlib.crc32(np.asarray(array).tobytes()) for key, array in held.items()}


def make(key, length, salt, kind):
    if kind == "torch":
        import torch

        held[key] = torch.arange(length, dtype=torch.int32) + salt
    else:
        held[key] = tensorspan.share(pattern(length, salt)) if kind == "shared" else pattern(length, salt)


def keep(key, array):
    held[key] = array


def view(key, base, start, step):
    held[key] = held[base][start::step]


def write(key, salt):
    np.asarray(held[key])[:] = pattern(len(held[key]), salt)


def drop(key):
    del held[key]


def forget(key):
    cycle = [held.pop(key)]
    cycle.append(cycle)


def fetch(key):
    return held[key]


def take(key):
    return held.pop(key)


def add(array, amount):
    return array + amount


def echo(array, start, step):
    return array[start::step]


def exchange(key, base, callback):
    held[key] = callback(held[base])


def fail(array):
    raise ValueError(array + 1)


def scribble(lengths):
    """Overwrites free blocks, so that one which was freed too early shows."""
    for array in [tensorspan.empty(length, np.int32) for length in lengths]:
        array[:] = -1


def obey(connection):
    while order := connection.recv():
        name, args = order
        connection.send(globals()[name](*args))


def fork(key):
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    child = context.Process(target=obey, args=(theirs,), daemon=True)
    child.start()
    theirs.close()
    children[key] = child, ours


def in_child(key, name, *args):
    _, connection = children[key]
    connection.send((name, args))
    return connection.recv()


def end_child(key, is_killed):
    child, connection = children.pop(key)
    child.kill() if is_killed else connection.send(None)
    child.join()
    return child.exitcode
