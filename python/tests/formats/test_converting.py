"""The options of `convert` that name tensors, and what a cast leaves alone."""

import re

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import tensorspan


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(8, 32)
        self.block = nn.Sequential(nn.Linear(32, 32, bias=False), nn.BatchNorm1d(32), nn.ReLU())
        self.again = self.block
        self.rnn = nn.GRU(2, 2)
        self.normed = nn.utils.parametrizations.orthogonal(nn.Linear(2, 2)).parametrizations
        self.head = nn.Linear(32, 8)
        self.head.weight = self.embed.weight
        self.head.bias.is_initialized = True
        self.register_module("absent", None)
        self.register_buffer("scale", torch.rand(2))
        self.register_buffer("cache", torch.rand(2), persistent=False)
        self.plain = torch.rand(2)


@pytest.fixture
def source(tmp_path):
    return tmp_path / "source.pt"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "target.safetensors"


def noted(report, code):
    return [name for note in report["notes"] if note["code"] == code for name in note["names"]]


def assert_loads(path, model, fresh):
    fresh.load_state_dict(safetensors.torch.load_file(path), strict=True)
    torch.testing.assert_close(fresh.state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("wrap", "options"),
    [
        (lambda model: model, {"root": ""}),
        (lambda model: model, {}),
        (lambda model: {"ema.v2": [model], "epoch": 3}, {"root": "ema.v2.0"}),
        (lambda model: {"first": model, "second": model}, {"root": "second"}),
        (lambda model: {"model": nn.DataParallel(model)}, {"root": "model.module"}),
        (lambda model: {"model": nn.DataParallel(model)}, {"root": "model", "rename": {"module": ""}}),
        (lambda model: {"sd": nn.DataParallel(model).state_dict()}, {"root": "sd.module"}),
        (lambda model: {"sd": nn.DataParallel(model).state_dict()}, {"rename": {"sd.module.": ""}}),
    ],
)
def test_load_state_dict_accepts_the_result(source, target, wrap, options):
    model = Net()
    torch.save(wrap(model), source)
    tensorspan.convert(source, target, untie=True, **options)
    assert_loads(target, model, Net())
    with tensorspan.open(target) as checkpoint:
        assert (list(checkpoint.names), checkpoint.metadata) == (list(model.state_dict()), {"format": "pt"})


def test_modules_of_the_legacy_layout_and_of_fx_give_their_state_dict(source, target):
    def make():
        return nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2))

    old = make()
    state = old.state_dict()
    for module in old.modules():
        del module.__dict__["_non_persistent_buffers_set"]
    torch.save(old, source, _use_new_zipfile_serialization=False)
    tensorspan.convert(source, target, root="")
    torch.testing.assert_close(safetensors.torch.load_file(target), dict(state))

    traced = torch.fx.symbolic_trace(make())
    torch.save(traced, source)
    tensorspan.convert(source, target, root="")
    assert_loads(target, traced, make())


def test_with_no_root_a_module_stays_whole_under_its_state_dict_names(source, target):
    model = nn.Sequential(nn.Linear(2, 2))
    torch.save(model, source)
    assert "module" in [note["code"] for note in tensorspan.convert(source, target)["notes"]]
    assert_loads(target, model, nn.Sequential(nn.Linear(2, 2)))
    layer = tensorspan.load(target).state["_modules"]["0"]
    np.testing.assert_array_equal(layer.state["_parameters"]["bias"], model[0].bias.detach())


@pytest.mark.parametrize("extension", ["pt", "mega", "safetensors"])
def test_untied_tensors_are_cast_apart_and_share_no_memory(source, tmp_path, extension):
    shared = torch.rand(4)
    torch.save({"a": shared, "b": shared}, source)
    for dtype in (None, "float64"):
        assert tensorspan.convert(source, tmp_path / f"x.{extension}", untie=True, dtype=dtype)["tensors"] == 2
        loaded = tensorspan.load(tmp_path / f"x.{extension}")
        loaded["a"][:] = 0
        np.testing.assert_array_equal(loaded["b"], shared)


@pytest.mark.parametrize(
    ("options", "wrap"),
    [
        ({"root": "sd.module"}, lambda model: model),
        ({"root": "sd", "rename": {"module.": ""}}, lambda model: model),
        ({"rename": {"sd.module.": ""}}, lambda model: model),
        ({"root": "sd", "rename": {"module": "0.0"}}, lambda model: nn.Sequential(nn.Sequential(model))),
        ({"root": "sd.module", "rename": {"": "0."}}, lambda model: nn.Sequential(model)),
    ],
)
def test_the_versions_of_modules_follow_their_names(source, options, wrap):
    model = Net()
    torch.save({"sd": nn.DataParallel(model).state_dict()}, source)
    tensorspan.convert(source, source, sync=False, **options)
    wrapped = wrap(model)
    start = next(path for path, module in wrapped.named_modules() if module is model)
    versions = wrapped.state_dict()._metadata
    assert torch.load(source)._metadata == {path: each for path, each in versions.items() if path.startswith(start)}


NAMES = ["model.layers.1.w", "model.layers.10.w", "model_ema.w", "norm.gamma"]


@pytest.mark.parametrize(
    ("rename", "changes"),
    [
        ({"model.layers.1": "first"}, {0: "first.w"}),
        ({"model": "net", "model.layers.10.w": "last"}, {0: "net.layers.1.w", 1: "last"}),
        ({"model_": ""}, {2: "ema.w"}),
        ({"model_ema.w": "norm.gamma", "norm.gamma": "model_ema.w"}, {2: "norm.gamma", 3: "model_ema.w"}),
        ({"": "m."}, {at: f"m.{name}" for at, name in enumerate(NAMES)}),
        ({"*.gamma": "*.weight", "*.layers.*": "*.h.*"}, {0: "model.h.1.w", 1: "model.h.10.w", 3: "norm.weight"}),
        ([(re.compile(r"layers\.(\d+)"), r"h\1"), ("norm", "ln")], {0: "model.h1.w", 1: "model.h10.w", 3: "ln.gamma"}),
        ({"norm.gamma": "g"}.get, {3: "g"}),
    ],
)
def test_renames(source, target, rename, changes):
    tensorspan.save(source, {name: np.array(at) for at, name in enumerate(NAMES)}, sync=False)
    tensorspan.convert(source, target, rename=rename, sync=False)
    found = [(name, array.item()) for name, array in tensorspan.load(target).items()]
    assert found == [(changes.get(at, name), at) for at, name in enumerate(NAMES)]


@pytest.mark.parametrize(
    ("rename", "expected"),
    [
        ({"sd.module.": "sd."}, {"sd": {"w": 0, "b": 1, "note": "x"}, "ema": {"v": 2}, "epoch": 3}),
        ({"sd": "model"}, {"model": {"module.w": 0, "module.b": 1, "note": "x"}, "ema": {"v": 2}, "epoch": 3}),
        ({"ema": "sd"}, {"sd": {"module.w": 0, "module.b": 1, "note": "x", "v": 2}, "epoch": 3}),
        ({"sd.module.": "", "ema.": ""}, {"sd": {"note": "x"}, "w": 0, "b": 1, "v": 2, "epoch": 3}),
    ],
)
def test_renaming_keeps_the_nesting_and_plain_values(source, rename, expected):
    sd = {"module.w": np.array(0), "module.b": np.array(1), "note": "x"}
    tensorspan.save(source, {"sd": sd, "ema": {"v": np.array(2)}, "epoch": 3}, sync=False)
    tensorspan.convert(source, source, rename=rename, sync=False)
    assert tensorspan.load(source) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"root": "state"}, 'no tensor under the root "state". It has tensors under "sd".'),
        ({"root": "sd.c"}, 'It has tensors under "sd.a", "sd.b".'),
        ({"root": "epoch"}, 'no tensor under the root "epoch"'),
        ({"root": 1}, "root must be a dotted path"),
        ({"rename": {"c.": ""}}, 'rename "c." matches no tensor. It has "sd.a.w", "sd.b.w".'),
        ({"rename": {"a.": ""}}, 'in "sd.a.w" too, rename "*a.*" to "**"'),
        ({"root": "sd", "rename": {"a": "b"}}, 'both "a.w" and "b.w" the name "b.w"'),
        ({"rename": {"sd.a.w": "epoch"}}, 'two values the name "epoch"'),
        ({"rename": {"sd.a.w": ""}}, "with no name"),
        ({"rename": {"*.w": "*.*"}}, "more stars"),
        ({"rename": {re.compile("z"): ""}}, "one that matches"),
        ({"rename": len}, "new name of 'sd.a.w'"),
        ({"rename": "a=b"}, "a dict from old names"),
        ({"new_names": []}, "no option 'new_names'"),
    ],
)
def test_mistakes_are_explained_and_write_nothing(source, target, options, message):
    tensorspan.save(source, {"sd": {"a.w": np.ones(1), "b.w": np.ones(1)}, "epoch": 3}, sync=False)
    with pytest.raises(tensorspan.TensorspanError, match=re.escape(message)) as caught:
        tensorspan.convert(source, target, **options)
    assert caught.value.code == "ERR_INVALID_ARGUMENT"
    assert not target.exists()


def trained(kind):
    model = nn.Linear(32, 2)
    optimizer = kind(model.parameters(), lr=0.1)
    model(torch.rand(3, 32)).sum().backward()
    optimizer.step()
    return model, optimizer


@pytest.mark.slow
@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.Adagrad, torch.optim.Rprop, torch.optim.ASGD])
def test_a_cast_leaves_a_real_optimizer_alone_unless_it_is_selected(source, target, kind):
    model, optimizer = trained(kind)
    state = optimizer.state_dict()
    for saved in (state, [state], optimizer):
        torch.save({"net": model.state_dict(), "anything": saved}, source)
        report = tensorspan.convert(source, target, dtype="bfloat16")
        assert (report["cast"], len(noted(report, "optimizer"))) == (2, report["tensors"] - 2)
    torch.save(state, source)
    assert tensorspan.convert(source, target, dtype="bfloat16")["cast"] == 0

    torch.save({"net": model.state_dict(), "anything": state}, source)
    assert tensorspan.convert(source, target.with_suffix(".gguf"), quantize="q8_0")["quantized"] == 1
    for options in ({"include": "*"}, {"include": "anything"}, {"root": "anything"}):
        report = tensorspan.convert(source, target, dtype="bfloat16", **options)
        assert (report["cast"], noted(report, "optimizer")) == (report["tensors"], [])


STATE = [
    "state.0.sum",
    "optimizer.state.0.step",
    "optimizer.m.fc.weight",
    "optimizer_states.0.state.1.sum",
    "app.optim.state.fc.weight.sum",
    "fc.weight.exp_avg",
    "fc.weight.step",
    "opt_state/0/mu/dense/bias",
    "optimizer_state_dict.single_partition_of_fp32_groups.0",
    "run.fp32_from_fp16_params.0.0",
    "lr_scheduler.best",
    "scaler._scale",
    "rng.key",
]
WEIGHTS = [
    "fc.weight",
    "opt.decoder.embed.weight",
    "optimizer.weight",
    "optimizer_head.0.weight",
    "model.camera_optimizer.pose",
    "model.scaler.mean",
    "upscaler.gain",
    "layers.0.state.gain",
    "time.step",
]


def test_optimizer_state_is_told_from_weights_by_flattened_names(target):
    tensorspan.save(target, {name: np.full(1, 1001, "float32") for name in STATE + WEIGHTS}, sync=False)
    assert noted(tensorspan.convert(target, target, dtype="bfloat16", sync=False), "optimizer") == STATE
    assert [array.item() for array in tensorspan.load(target).values()] == [1001] * len(STATE) + [1000] * len(WEIGHTS)


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"])
@pytest.mark.parametrize("origin", ["float32", "float64"])
def test_names_exactly_the_tensors_that_underflow(target, origin, dtype):
    info = torch.finfo(getattr(torch, dtype))
    half = np.array(info.smallest_normal * info.eps / 2, origin)
    values = {"zero": -0.0, "nan": np.nan, "half": half, "negative": -half, "above": np.nextafter(half, half + 1)}
    tensors = {name: np.append(np.ones(40_000, origin), np.array(value, origin)) for name, value in values.items()}
    tensorspan.save(target, tensors, sync=False)
    report = tensorspan.convert(target, target, dtype=dtype, sync=False)
    lost = {name for name, cast in tensorspan.load(target).items() if cast[-1] == 0 and tensors[name][-1] != 0}
    assert set(noted(report, "underflow")) == lost == (set() if origin == dtype else {"half", "negative"})
