"""Runs megatensors and TensorPlay for the tests, in an environment that has them. Tensors cross as NumPy arrays."""

import os
import pickle
import subprocess
import sys
import traceback

import ml_dtypes
import numpy as np

REQUIREMENTS = ("megatensors==0.0.5", "tensorplay==1.0.0")
LIBRARIES = ("megatensors", "tensorplay")


class Oracle:
    """Calls the functions below in a process for each library, kept because importing one takes seconds.

    TensorPlay and PyTorch register the same types with pybind11, so a process that imports both aborts.
    """

    def __init__(self, python):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        # They run none of our code, and a sanitizer would stop megatensors at a mismatched `delete` of its own.
        env = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
        self._processes = {name: subprocess.Popen([python, __file__, name], env=env, **pipes) for name in LIBRARIES}

    def __getattr__(self, name):
        process = self._processes[name.partition("_")[0]]

        def call(path, *args, **options):
            pickle.dump((name, (str(path), *args), options), process.stdin)
            process.stdin.flush()
            failure, result = pickle.load(process.stdout)
            if failure:
                raise RuntimeError(failure)
            return result

        return call

    def close(self):
        for process in self._processes.values():
            process.kill()
            process.communicate()


def map_leaves(value, kind, change, seen):
    """An object that is met twice is changed once, so ties survive."""
    if isinstance(value, kind):
        if id(value) not in seen:
            seen[id(value)] = change(value)
        return seen[id(value)]
    if isinstance(value, dict):
        return {key: map_leaves(item, kind, change, seen) for key, item in value.items()}
    for sequence in (list, tuple):
        if isinstance(value, sequence):
            return sequence(map_leaves(item, kind, change, seen) for item in value)
    return value


def tensorplay_save(path, value, staged=False, **options):
    """`staged` takes the path of tensors that are not on the CPU, which writes its CRCs big-endian."""
    from unittest import mock

    import tensorplay as tp
    from tensorplay.serialization import mega

    def to_tensor(array):
        if array.dtype == ml_dtypes.bfloat16:
            return tp.tensor(array.astype("float32")).to(tp.bfloat16)
        return tp.from_dlpack(array.copy())

    direct = (lambda *_: False) if staged else mega._write_raw_mega_file
    with mock.patch.object(mega, "_write_raw_mega_file", direct):
        tp.save(map_leaves(value, np.ndarray, to_tensor, {}), path, **options)


def tensorplay_load(path, **options):
    import tensorplay as tp

    def to_array(tensor):
        if tensor.dtype == tp.bfloat16:
            return tensor.to(tp.float32).numpy().astype(ml_dtypes.bfloat16)
        return np.array(tensor.numpy())

    return map_leaves(tp.load(path, map_location="cpu", **options), tp.Tensor, to_array, {})


def tensorplay_convert(source, target, **options):
    from tensorplay.serialization import convert_to_mega

    convert_to_mega(source, str(target), **options)


def megatensors_load(path):
    import megatensors
    import torch

    def to_array(tensor):
        name = str(tensor.dtype).removeprefix("torch.").replace("float4_e2m1fn_x2", "uint8")
        data = tensor.reshape(-1).view(torch.uint8).numpy().tobytes() if tensor.numel() else b""
        return np.frombuffer(data, getattr(ml_dtypes, name, name)).reshape(tensor.shape)

    return {name: to_array(tensor) for name, tensor in megatensors.load_state_dict(path, nogds=True).items()}


def megatensors_parse(path):
    from megatensors import cpp

    with open(path, "rb") as file:
        return cpp.parse_metadata_fd(file.fileno(), path, os.path.getsize(path))


def megatensors_convert(source, target, **options):
    import megatensors

    megatensors.convert_model(source, target, **options)


def megatensors_overlay(path, metadata, generation=1):
    import megatensors

    megatensors.append_footer_overlay(path, metadata, generation=generation)


def megatensors_tokenizer(path):
    """What `load_tokenizer` builds its tokenizer from."""
    from unittest import mock

    import megatensors

    metadata = megatensors.MegaTensorsMetadata
    with mock.patch.object(metadata, "get_hf_tokenizer", metadata.get_tokenizer_info):
        return vars(megatensors.load_tokenizer(path))


def serve(library):
    # The environment is installed uncompiled, and compiling it again on each run would take most of the time.
    sys.dont_write_bytecode = False
    if library == "tensorplay":
        sys.modules["torch"] = None
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    while sys.stdin.buffer.peek(1):
        name, args, options = pickle.load(sys.stdin.buffer)
        try:
            reply = None, globals()[name](*args, **options)
        except Exception:
            reply = traceback.format_exc(), None
        pickle.dump(reply, replies)
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1])
