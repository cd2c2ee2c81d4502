import time

import cuda_arrays
import numpy as np
import pytest
import torch

import tensorspan
from tensorspan import _native
from tensorspan._arrays import _jax, _torch
from tensorspan._arrays._claim import Claim


def wait_until_freed():
    deadline = time.monotonic() + 30
    while cuda_arrays.live_arrays():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_round_trip_is_the_same_memory_and_waits_for_the_producer():
    source = cuda_arrays.array([[1, 2], [3, 4]], device=0).transpose()
    tensor = tensorspan.from_dlpack(source)
    assert (tensor.device, tensor.__dlpack_device__(), tensor.strides) == ("cuda:0", (2, 0), (1, 2))
    assert np.from_dlpack(tensor, device="cpu").tolist() == [[1, 3], [2, 4]]
    back = cuda_arrays.from_dlpack(tensor)
    assert back.address == source.address
    del source, tensor
    assert back.tolist() == [[1, 3], [2, 4]]
    del back
    wait_until_freed()


def test_export_follows_the_keywords():
    tensor = tensorspan.from_dlpack(cuda_arrays.array([1, 2]))
    for stream in (None, -1, 1, 2, cuda_arrays.stream(0)):
        assert tensorspan.from_dlpack(tensor.__dlpack__(stream=stream, dl_device=(2, 0)))._address == tensor._address
    for refused in ({"stream": 0}, {"stream": -2}, {"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError):
            tensor.__dlpack__(**refused)
    with pytest.raises(BufferError, match="CPU"):
        memoryview(tensor)
    copy = cuda_arrays.from_dlpack(tensorspan.from_dlpack(tensor.__dlpack__(copy=True, max_version=(1, 0))))
    assert copy.address != tensor._address
    assert copy.tolist() == [1, 2]


def test_jax_gets_a_copy_of_a_shared_device_tensor(monkeypatch):
    """The JAX that is installed has no CUDA, so the stand-in takes what JAX would be given."""
    monkeypatch.setattr(_jax.jax.dlpack, "from_dlpack", cuda_arrays.from_dlpack)
    shared = tensorspan.share(cuda_arrays.array([1, 2]))
    array = _jax.to_array(shared)
    cuda_arrays.from_dlpack(shared).fill(7)
    assert (array.tolist(), cuda_arrays.from_dlpack(shared).tolist()) == ([1, 2], [7, 7])


def is_handed_over(monkeypatch, results):
    """Empties `results`. PyTorch counts a storage's users in the same way on every device."""
    surrendered = []
    monkeypatch.setattr(_native, "surrender", surrendered.append)
    entries = [_torch.claim(array, _native.from_capsule(array.detach().__dlpack__())) for array in results]
    results.clear()
    Claim.settle(entries)
    return len(surrendered) == len(entries)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_only_what_pytorch_has_let_go_of_is_handed_over(monkeypatch, request, mode, device):
    if device == "cuda":
        request.getfixturevalue("hardware")
    with mode():
        assert is_handed_over(monkeypatch, [torch.ones(4, device=device)])
        assert is_handed_over(monkeypatch, [torch.ones(4, device=device)[1:]])
        assert not is_handed_over(monkeypatch, [torch.ones(4, device=device)[:1]])
        halves = list(torch.ones(4, device=device).chunk(2))
        assert is_handed_over(monkeypatch, halves)
        results = [torch.ones(4, device=device, requires_grad=True).exp()]
        assert is_handed_over(monkeypatch, results)
        for keep in (lambda x: x, lambda x: x[:1], torch.detach, torch.Tensor.untyped_storage, torch.to_dlpack):
            results = [torch.ones(4, device=device)]
            kept = keep(results[0])
            assert not is_handed_over(monkeypatch, results), kept
        assert not is_handed_over(monkeypatch, [torch.from_dlpack(torch.ones(4, device=device))])
