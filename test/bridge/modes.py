import asyncio
import gc
import weakref

import jax
import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

weight = torch.full((1, 1), 1.001, requires_grad=True)
kept = []
log = []


class Renaming(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        return "renamed" if function is torch.numel else function(*args, **(kwargs or {}))


class Negating(TorchDispatchMode):
    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        return -result if function is torch.ops.aten.mm.default else result


class DefaultDtype:
    def __enter__(self):
        self.before = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)

    def __exit__(self, *_):
        torch.set_default_dtype(self.before)


MODES = {
    "no_grad": torch.no_grad,
    "inference_mode": torch.inference_mode,
    "autocast": lambda: torch.autocast("cpu"),
    "autocast to float16": lambda: torch.autocast("cpu", torch.float16),
    "autocast with no cache": lambda: torch.autocast("cpu", cache_enabled=False),
    "the default device": lambda: torch.device("meta"),
    "the default dtype": DefaultDtype,
    "a function mode": Renaming,
    "a dispatch mode": Negating,
    "saved tensors hooks": lambda: torch.autograd.graph.saved_tensors_hooks(torch.zeros_like, lambda saved: saved),
    "errstate": lambda: np.errstate(divide="raise"),
    "JAX's x64": lambda: jax.enable_x64(True),
    "JAX's rank promotion": lambda: jax.numpy_rank_promotion("raise"),
}


def probe():
    product, fresh = weight @ weight, torch.ones(1)
    saved = getattr(product.grad_fn, "_saved_self", None)
    nesting = torch.autocast_increment_nesting()
    torch.autocast_decrement_nesting()
    return repr(
        [
            (product.item(), product.dtype, product.requires_grad, product.is_inference()),
            (fresh.device, fresh.dtype, torch.numel(fresh), None if saved is None else saved.item()),
            (nesting, torch.is_autocast_cache_enabled(), np.geterr()["divide"]),
            (jax.dtypes.canonicalize_dtype(np.float64), jax.config.jax_numpy_rank_promotion),
        ]
    )


def probe_in(mode):
    with MODES[mode]():
        return probe()


def stream(mode):
    with MODES[mode]():
        try:
            while True:
                yield probe()
        finally:
            log.append(probe())


async def stream_async(mode):
    with MODES[mode]():
        try:
            while True:
                await asyncio.sleep(0)
                yield probe()
        finally:
            log.append(probe())


async def wait_in(mode, event):
    with MODES[mode]():
        log.append("waiting")
        await event.wait()
        return probe()


async def wait_in_subtask(mode, event):
    return (await asyncio.gather(wait_in(mode, event)))[0]


async def open_gate(event):
    event.set()


def take_log():
    taken, log[:] = log[:], []
    return taken


def spin_after_entering(mode, started):
    """Like code that sets a mode, and means to set it back at its end."""
    manager = MODES[mode]()
    manager.__enter__()
    while True:
        started()


def spin_over_a_stream(mode, started):
    steps = stream(mode)
    for _ in steps:
        started()


def autocast_of_devices():
    devices = torch._C._autocast_supported_devices()
    return {device: repr((torch.is_autocast_enabled(device), torch.get_autocast_dtype(device))) for device in devices}


def set_autocast_in_steps(device):
    before = torch.get_autocast_dtype(device)
    torch.set_autocast_dtype(device, torch.float64)
    yield autocast_of_devices()
    torch.set_autocast_enabled(device, True)
    yield autocast_of_devices()
    torch.set_autocast_enabled(device, False)
    yield autocast_of_devices()
    torch.set_autocast_dtype(device, before)


def set_grad(is_on):
    torch.set_grad_enabled(is_on)


def keep(function):
    kept.append(function)


def enable_grad_and_wait():
    set_grad(True)
    started = kept.pop()
    while True:
        started()


async def set_grad_async(is_on):
    await asyncio.sleep(0)
    set_grad(is_on)


def set_grad_in_steps(is_on):
    set_grad(is_on)
    yield


def kept_stream(mode):
    kept.append(stream(mode))
    return kept[-1]


class Cycle:
    def __init__(self, mode):
        self.steps = self.run(mode)
        kept.append(weakref.ref(self))

    def run(self, mode):
        with MODES[mode]():
            yield


def stream_in_a_cycle(mode):
    return Cycle(mode).steps


def is_cycle_collected():
    gc.collect()
    return kept[-1]() is None
