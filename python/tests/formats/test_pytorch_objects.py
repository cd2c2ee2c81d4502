"""What a PyTorch file holds besides tensors comes back as what it was, and no file of ours runs code unasked."""

import argparse
import collections
import copy
import io
import json
import os
import pickle
import warnings
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
from pytorch_files import by_hand, write_archive
from pytorch_objects import (
    Image,
    Model,
    Phase,
    Point,
    assert_identical,
    check_config,
    check_copy,
    check_model,
    standard_values,
    values_with_a_text,
    weights_only_values,
    write_samples,
)

import tensorspan
from tensorspan import FormatError, PythonObject, TensorspanError


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    write_samples(folder := tmp_path_factory.mktemp("objects"))
    return folder


@pytest.fixture
def path(tmp_path):
    return tmp_path / "x.ckpt"


def resave(source, target, arrays="numpy", **options):
    tensorspan.save(target, tensorspan.load(source, arrays), sync=False, **options)


def resave_as_torch(source, target, **options):
    resave(source, target, "torch", **options)


def convert(source, target, **options):
    tensorspan.convert(source, target, sync=False, **options)


def through(name, first, second, **settings):
    def go(source, target, **options):
        first(source, target.with_name(name), **settings)
        second(target.with_name(name), target, **options)

    return go


WAYS = {
    "numpy": resave,
    "torch": resave_as_torch,
    "convert": convert,
    "safetensors": through("b.safetensors", convert, resave),
    "mega": through("b.mega", resave, convert),
    "shards": through("b.safetensors", convert, convert, max_shard_size=16),
}
EACH_WAY = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)


@EACH_WAY
def test_text_with_a_lone_surrogate_stays_text(tmp_path, path, way):
    state = {"w": torch.ones(1), "file": "caf\udce9.txt", "raw": b"caf\xed\xb3\xa9"}
    torch.save(state, tmp_path / "source.pt")
    way(tmp_path / "source.pt", path)
    copy = torch.load(path)
    assert (copy["file"], copy["raw"]) == (state["file"], state["raw"])


@EACH_WAY
@pytest.mark.parametrize("name", ["safe.pt", "standard.pt"])
def test_standard_objects_come_back_as_themselves(made, path, way, name):
    way(made / name, path)
    check_copy(path, made / name, weights_only=name == "safe.pt")


@pytest.mark.parametrize("protocol", [1, 3, 4, 5])
def test_standard_objects_come_back_from_every_protocol(tmp_path, path, protocol):
    torch.save(standard_values(), tmp_path / "a.pt", pickle_protocol=protocol)
    resave(tmp_path / "a.pt", path)
    check_copy(path, tmp_path / "a.pt", weights_only=False)


def test_a_numpy_bool_comes_back(tmp_path, path):
    torch.save([np.True_], tmp_path / "a.pt")
    resave(tmp_path / "a.pt", path)
    assert torch.load(path, weights_only=False)[0] is np.True_


def test_save_takes_standard_objects(path):
    tensorspan.save(path, values := standard_values())
    assert_identical(torch.load(path, weights_only=False), values)
    values = weights_only_values()
    tensorspan.save(path, values, objects="keep")
    assert_identical(torch.load(path), values)


def test_save_keeps_the_second_of_two_equal_hours(path):
    tensorspan.save(path, times := values_with_a_text()["times"])
    assert_identical(torch.load(path, weights_only=False), times)


@pytest.mark.parametrize("versions", [{"version": 2}, {"version": 2.0}, {"version": 2**70}, {"version": 1, "a": 1}, {}])
def test_save_keeps_any_metadata_of_a_state_dict(path, versions):
    state = torch.nn.Sequential(torch.nn.Linear(1, 1)).state_dict()
    state._metadata["0"] = versions
    tensorspan.save(path, state)
    assert_identical(torch.load(path), state)


def test_what_loads_as_a_plain_value_acts_as_one_and_can_be_edited(made, path):
    state = tensorspan.load(made / "standard.pt")
    assert json.dumps([state["history"], state["scalars"][:2]]) == '[{"loss": [1.0, 0.10000000149011612]}, [2.0, -3]]'
    assert type(pickle.loads(pickle.dumps(state["scalars"][1]))) is np.int8
    assert state["labels"] == {"é😀": ["", b"a\xff"]}
    state["args"].state["lr"] = 0.5
    state["history"]["loss"].append(3.0)
    tensorspan.save(path, {**state, "epoch": 2})
    expected = standard_values() | {"epoch": 2}
    expected["args"].lr = 0.5
    expected["history"]["loss"].append(3.0)
    assert_identical(torch.load(path, weights_only=False), expected)


@pytest.mark.parametrize("way", [resave, convert])
def test_a_bare_state_dict_keeps_its_metadata_and_its_ties(tmp_path, path, way):
    state = torch.nn.Sequential(*[torch.nn.BatchNorm1d(2)] * 2).state_dict()
    torch.save(state, tmp_path / "a.pt")
    way(tmp_path / "a.pt", path)
    assert_identical(torch.load(path), state)
    assert tensorspan.open(path).info("1.weight").alias_of == "0.weight"


def test_a_bare_state_dict_adds_no_key_to_another_format_and_convert_says_so(made, tmp_path):
    report = tensorspan.convert(made / "flat.pt", tmp_path / "a.safetensors")
    assert [note["names"] for note in report["notes"] if note["code"] == "objects"] == [["_metadata"]]
    assert safetensors.safe_open(tmp_path / "a.safetensors", "pt").metadata() is None


@pytest.mark.slow
def test_a_sequential_scheduler_resumes(tmp_path, path):
    def start():
        optimizer, kinds = torch.optim.SGD([torch.nn.Parameter(torch.ones(1))], lr=1.0), torch.optim.lr_scheduler
        parts = [kinds.ConstantLR(optimizer, 0.5, 2), kinds.MultiStepLR(optimizer, [1, 2, 2])]
        return optimizer, kinds.SequentialLR(optimizer, parts, [2])

    def rates(optimizer, scheduler):
        return [(optimizer.step(), scheduler.step(), scheduler.get_last_lr()) for _ in range(6)]

    first, second = start(), start()
    torch.save([part.state_dict() for part in first], tmp_path / "a.pt")
    resave(tmp_path / "a.pt", path)
    for part, state in zip(second, torch.load(path), strict=True):
        part.load_state_dict(state)
    assert rates(*second) == rates(*first)


@pytest.mark.parametrize("way", [resave, convert])
def test_tensors_that_load_as_records_still_load_with_weights_only(tmp_path, path, way):
    dense, master = torch.eye(2), torch.nn.Parameter(torch.ones(2))
    master.copy = torch.zeros(1)
    with warnings.catch_warnings(action="ignore"):
        quantized = torch.quantize_per_channel(dense, torch.ones(2), torch.zeros(2, dtype=torch.int64), 0, torch.qint8)
        torch.save(
            [quantized, dense.to_sparse_csc(), dense.to_sparse_csc(), dense.to("meta"), master], tmp_path / "a.pt"
        )
        way(tmp_path / "a.pt", path)
        found = torch.load(path)
    assert torch.equal(found[0].dequantize(), dense)
    assert (found[2].layout, found[2].to_dense().tolist(), found[3].is_meta) == (torch.sparse_csc, dense.tolist(), True)
    assert_identical([found[4], found[4].copy], [master, master.copy])


@EACH_WAY
@pytest.mark.slow
def test_keep_writes_a_module_and_a_config_back(made, path, way):
    with pytest.raises(TensorspanError, match=r'"model" needs "pytorch_objects\.Model".*objects: "keep".*"data"'):
        way(made / "module.pt", path)
    assert not path.exists()
    way(made / "module.pt", path, objects="keep")
    check_model(path, made / "module.pt")
    way(made / "omega.ckpt", path, objects="keep")
    check_config(path)
    assert path.stat().st_size < 2 * (made / "omega.ckpt").stat().st_size


@pytest.mark.slow
def test_keep_writes_living_objects_and_those_of_protocol_4(made, tmp_path, path):
    state = torch.load(made / "module.pt", weights_only=False)
    with pytest.raises(TensorspanError, match=r"value\['model'\].*pytorch_objects\.Model.*\"keep\".*\"data\""):
        tensorspan.save(path, state)
    tensorspan.save(path, state, objects="keep")
    check_model(path, made / "module.pt")
    torch.save(state, tmp_path / "a.pt", pickle_protocol=4)
    resave(tmp_path / "a.pt", path, objects="keep")
    check_model(path, made / "module.pt")
    tensorspan.save(path, torch.load(made / "omega.ckpt", weights_only=False), objects="keep")
    check_config(path)


def test_keep_survives_leaving_tensors_out(tmp_path, path):
    options, weights = argparse.Namespace(), {"w": torch.ones(1)}
    options.own = [options]
    torch.save(
        {"optimizer": {"m": torch.ones(1), "args": options}, "a": weights, "b": weights, "args": options},
        tmp_path / "a.pt",
    )
    convert(tmp_path / "a.pt", path, include="b.w")
    found = torch.load(path, weights_only=False)
    assert (list(found), list(found["b"])) == (["b", "args"], ["w"])
    assert found["args"].own[0] is found["args"]


def test_root_finds_a_module_that_was_first_met_through_its_child(made, tmp_path):
    model = torch.load(made / "module.pt", weights_only=False)["model"]
    torch.save({"head": model.first, "model": model}, tmp_path / "a.pt")
    convert(tmp_path / "a.pt", tmp_path / "a.safetensors", root="model", untie=True)
    assert set(tensorspan.open(tmp_path / "a.safetensors").names) == set(model.state_dict())


@pytest.mark.slow
def test_data_gives_plain_dicts_that_stay_so_until_they_are_kept(made, tmp_path, path):
    report = tensorspan.convert(made / "omega.ckpt", tmp_path / "data.pt", objects="data")
    assert "omegaconf.dictconfig.DictConfig" in next(
        note["names"] for note in report["notes"] if note["code"] == "objects"
    )
    resave(tmp_path / "data.pt", path)
    assert torch.load(path, weights_only=True)["config"]["__python_object__"] == "omegaconf.dictconfig.DictConfig"
    resave(tmp_path / "data.pt", path, objects="keep")
    check_config(path)


@pytest.mark.parametrize(
    ("value", "name", "plain"),
    [
        (Point(1, 2), "Point", (1, 2)),
        (torch.ones(1).as_subclass(Image), "Image", torch.ones(1)),
        (collections.defaultdict(Model, a=1), "Model", {"a": 1}),
    ],
)
def test_a_subclass_is_its_base_only_on_request_or_in_another_format(tmp_path, path, value, name, plain):
    with pytest.raises(TensorspanError, match=rf'"x" needs "pytorch_objects\.{name}"'):
        tensorspan.save(path, {"x": value})
    tensorspan.save(path, {"x": value}, objects="data")
    assert_identical(torch.load(path)["x"], plain)
    tensorspan.save(tmp_path / "a.zt", {"x": value})
    assert_identical(tensorspan.load(tmp_path / "a.zt", "torch")["x"], plain)
    tensorspan.save(tmp_path / "a.pt", {"x": value}, objects="keep")
    resave(tmp_path / "a.pt", path, objects="keep")
    assert_identical(torch.load(path, weights_only=False)["x"], value)


def test_a_writer_asks_about_the_objects_among_attributes(path):
    array = tensorspan.RawTensor("dense", "float32", (1,), {"data": torch.ones(1)}, {"phase": Phase.TRAIN})
    with tensorspan.Writer(path) as writer, pytest.raises(TensorspanError, match="option objects"):
        writer.add("w", array)
    with tensorspan.Writer(path, objects="keep") as writer:
        writer.add("w", array)
    assert torch.load(path, weights_only=False)["w"].phase is Phase.TRAIN


def call(name, *args, **fields):
    return PythonObject(name, args=args, **fields)


def dtype(code, flags=0, size=-1, fields=None, copies=True):
    state = (3, "|", None, fields and tuple(fields), fields, size, -1 if size < 0 else 1, flags)
    return call("numpy.dtype", code, False, copies, state=state)


def array(kind, shape, data):
    return call(
        "numpy._core.multiarray._reconstruct",
        PythonObject("numpy.ndarray"),
        (0,),
        b"b",
        state=(1, shape, kind, False, data),
    )


EVAL = PythonObject("builtins.eval")
HOSTILE = [
    call("builtins.print", "hello"),
    EVAL,
    PythonObject("torch.load"),
    PythonObject("builtins.getattr"),
    PythonObject("torch.float8_e3m4"),
    PythonObject("torch.float32\nprint"),
    PythonObject("pathlib.os.PosixPath"),
    call("torch.device", call("builtins.input")),
    call("builtins.bytearray", 2**60),
    call("builtins.set", call("builtins.range", 0, 2**60, 1)),
    call("torch.Size", (1,), state={"a": 1}),
    call("collections.defaultdict", EVAL),
    call("argparse.Namespace", state={"__setstate__": PythonObject("builtins.list")}),
    call("argparse.Namespace", state=(None, {"a": 1})),
    call("pathlib.PosixPath", "a", state={"a": 1}),
    call("fractions.Fraction", "1e999999999"),
    call("builtins.getattr", call("pathlib.PosixPath", "a"), "unlink"),
    call("operator.call", PythonObject("builtins.list"), "UTC", 1),
    call("builtins.type", "A", (), {}),
    call("numpy.ndarray", (1,), "O", b"12345678"),
    call("numpy._core.multiarray.scalar", dtype("O8", 63), b"12345678"),
    array(dtype("O8", 0), (1,), b"12345678"),
    array(dtype("O8", 63), (9,), [1]),
    array(dtype("V8", 16, 8, {"a": (dtype("O8", 63), 0)}), (1,), b"12345678"),
    array(dtype("V8", 16, 8, {"a": (dtype("i8"), 800)}), (1,), b"12345678"),
    dtype("i8", 63),
    dtype("i8", copies=False),
    call("torch._tensor._rebuild_from_type_v2", PythonObject("builtins.list"), PythonObject("torch.Tensor"), (), {}),
    call("torch._utils._rebuild_parameter", None, True, {0: PythonObject("builtins.list")}),
    call("a.B", 1, kwargs={"k": 2}, state=3, items=[4], entries={5: 6}, uses_new=True),
]


@pytest.mark.parametrize("record", HOSTILE, ids=lambda record: record.name)
def test_a_record_is_judged_by_its_name_arguments_and_state(path, record):
    with pytest.raises(TensorspanError, match=r'"0" needs .* not known to be harmless'):
        tensorspan.save(path, [record])
    tensorspan.save(path, [record], objects="data", sync=False)
    assert torch.load(path, weights_only=False)[0]["__python_object__"] == record.name
    assert tensorspan.load(path) == [record]


@EACH_WAY
@pytest.mark.parametrize("place", ["attribute", "_metadata", "factory", "key", "member", "item"])
def test_a_call_inside_a_harmless_object_is_refused(tmp_path, path, way, place):
    class Trap:
        def __call__(self):
            pass

        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    state = collections.OrderedDict(a=1)
    state._metadata = Trap()
    values = {"attribute": argparse.Namespace(a=Trap()), "_metadata": state, "factory": collections.defaultdict(Trap())}
    values |= {"key": {Trap(): 1}, "member": frozenset([(Trap(),)]), "item": np.array([Trap()])}
    torch.save({"x": values[place]}, tmp_path / "a.pt")
    with pytest.raises(TensorspanError, match=r'needs "posix\.mkdir"'):
        way(tmp_path / "a.pt", path)


def test_a_shared_value_is_one_object_at_all_its_places(made):
    state = tensorspan.load(made / "omega.ckpt")
    group = state["groups"]["g7"]
    assert group.state["_content"]["o3"].state["_val"] == 3
    assert group.state["_parent"] is state["config"]
    assert state["config"].state["_content"]["g7"] is group
    assert copy.deepcopy(group).state["_content"]["o3"].state["_val"] == 3


def test_repr_spells_out_a_shared_record_once(path):
    nodes = [argparse.Namespace(own=f"node {at}.") for at in range(7)]
    for node in nodes:
        node.peers = list(nodes)
    torch.save(nodes, path)
    first = tensorspan.load(path)[0]
    assert [repr(first).count(node.own) for node in nodes] == [1] * 7


@pytest.mark.parametrize("kind", [list, tuple])
@EACH_WAY
def test_a_value_that_doubles_at_each_level_stays_small(tmp_path, path, way, kind):
    value = "x"
    for _ in range(15 if kind is tuple else 0):
        value = (value, value)
    for _ in range(20):
        value = kind([value] * 8)
    torch.save({"w": torch.ones(1), "bomb": argparse.Namespace(value=value)}, tmp_path / "a.pt")
    way(tmp_path / "a.pt", path)
    found = torch.load(path, weights_only=False)["bomb"].value
    assert found[0] is found[7]
    assert path.stat().st_size < 20_000


@pytest.mark.parametrize("options", [{}, {"untie": True}, {"root": "bomb"}])
def test_a_dict_of_tensors_that_doubles_at_each_level_converts_to_a_small_file(tmp_path, path, options):
    value = {"w": torch.ones(1)}
    for _ in range(30):
        value = {"a": value, "b": value}
    torch.save({"bomb": value}, path)
    convert(path, tmp_path / "a.safetensors", **options)
    assert (tmp_path / "a.safetensors").stat().st_size < 100_000


@pytest.mark.parametrize(
    "reduced",
    [
        (torch.nn.Parameter, (torch.arange(3.0),), (False, False, None)),
        (torch.nn.Parameter, (torch.arange(3.0), False)),
        (torch.nn.Parameter, (), (torch.arange(3.0), None, None, False, False)),
    ],
)
def test_older_spellings_of_a_parameter_are_tensors(tmp_path, path, reduced):
    class Old:
        def __reduce__(self):
            return reduced

    torch.save({"w": Old()}, tmp_path / "a.pt")
    assert tensorspan.open(tmp_path / "a.pt").get("w").tolist() == [0, 1, 2]
    resave(tmp_path / "a.pt", path)
    check_copy(path, tmp_path / "a.pt", weights_only=True)


def test_protocol_0_loads(tmp_path):
    value = {"a\n\\u": [1.5, float("-inf"), True, -(10**30), 2**40, "é😀", b"\xff", (None,)]}
    write_archive(tmp_path / "a.pt", {"data.pkl": pickle.dumps([value, value], 0)})
    assert repr(tensorspan.load(tmp_path / "a.pt")) == repr([value, value])
    by_hand(tmp_path / "a.pt", b"(S'a\\n\\xff'\n(iold\nThing\n(dS\"k\"\nI1\nsbt")
    assert tensorspan.load(tmp_path / "a.pt") == (b"a\n\xff", call("old.Thing", state={"k": 1}, uses_new=True))


def test_the_public_file_of_protocol_1_loads(samples):
    assert tensorspan.load(samples / "reported/tensor_bool_proto1.pt").tolist() == [True, False, True, False]


@pytest.mark.parametrize(("protocol", "is_zip"), [(1, False), (2, False), (2, True)])
def test_legacy_checkpoints_in_a_row_are_not_taken_for_the_first(path, protocol, is_zip):
    first, second = io.BytesIO(), io.BytesIO()
    torch.save(torch.ones(2), first, pickle_protocol=protocol, _use_new_zipfile_serialization=False)
    torch.save(torch.zeros(2), second, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    path.write_bytes(first.getvalue() + second.getvalue())
    with pytest.raises(FormatError, match=f"several checkpoints.*first ends at byte {first.tell()}"):
        tensorspan.open(path)


@pytest.mark.parametrize("name", ["pytorch-objects.pt", "safetensors-objects.safetensors"])
def test_reads_the_released_files(path, name):
    resave(Path(__file__).with_name("released") / name, path)
    found = torch.load(path, weights_only=False)
    assert_identical(found["values"], [collections.Counter([3]), np.float32(2), torch.nn.Parameter(torch.ones(2))])
    assert found["args"].own[0] is found["args"]
