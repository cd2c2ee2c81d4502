"""TorchScript, .pt2 and torch.package. PyTorch no longer has the first, so older ones wrote the files of programs/."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest
import torch
from programs.make import Assorted, Block, Net, dense
from pytorch_files import members_of, write_archive
from torch import nn
from torch.package import PackageExporter

import tensorspan
from tensorspan import FormatError

PROGRAMS = Path(__file__).with_name("programs")
WITH_STATE = [file.stem for file in sorted(PROGRAMS.glob("*.json")) if json.loads(file.read_text())]


def load(path):
    return tensorspan.load(path, "torch")


def assert_is_state(found, module):
    state = module.state_dict()
    assert found.keys() == state.keys()
    for name, tensor in state.items():
        assert found[name].dtype == tensor.dtype
        assert dense(found[name]).tolist() == dense(tensor).tolist()
    module.load_state_dict(found, strict=True)


def constants_of(path, folder):
    tensorspan.convert(path, folder / "constants.pt", root="__constants__")
    return load(folder / "constants.pt")


def packaged(path, **pickles):
    with PackageExporter(path) as exporter:
        exporter.extern("**")
        exporter.save_binary("notes", "blob", b"\x80\x02 is no pickle")
        exporter.save_text("notes", "readme.txt", "A model.")
        for name, value in pickles.items():
            exporter.save_pickle("my.models", name, value)
    return path


@pytest.mark.parametrize("name", WITH_STATE)
def test_an_older_file_gives_the_state_dict_that_its_pytorch_gave(name):
    expected = json.loads((PROGRAMS / f"{name}.json").read_text())
    found = {key: [str(each.dtype)[6:], dense(each).tolist()] for key, each in load(PROGRAMS / name).items()}
    assert list(found.items()) == list(expected.items())
    with tensorspan.open(PROGRAMS / name) as checkpoint:
        assert list(checkpoint.names) == list(expected)
        checkpoint.verify()


def test_the_original_modules_take_the_result_and_ties_stay():
    state = load(PROGRAMS / "scripted-2.8.pt")
    Assorted().load_state_dict(state, strict=True)
    assert state["first.norm.weight"] is state["second.norm.weight"]
    for name in ("traced-1.4.pt", "exported-2.7.pt2", "exported-2.8.pt2"):
        state = load(PROGRAMS / name)
        Net().load_state_dict(state, strict=True)
        assert state["head.weight"] is state["blocks.0.linear.weight"]


def test_the_lists_and_dicts_of_libtorchs_pickle_save_are_plain():
    found = load(torch._C._pickle_save({"w": [torch.ones(2)]}))
    assert found["w"][0].tolist() == [1, 1]


def test_public_torchscript_files_load(samples):
    nn.Linear(10, 10).load_state_dict(load(samples / "reported/linear.pt"), strict=True)
    assert {name: value.tolist() for name, value in load(samples / "reported/foo.pt").items()} == {"value": [42.0]}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scripted-2.8.pt", {"tables.sines.0": [0.25], "table.rows": [0.75]}),
        ("traced-1.0.pt", {"CONSTANTS.c2": [1.0, 0.5]}),
        ("traced-2.8.pt", {"CONSTANTS.c0": [1.0, 0.5]}),
        ("exported-2.7.pt2", {"cache": [3.0, 4.0], "mask": [1.0, 0.5]}),
    ],
)
def test_other_tensors_are_listed_and_reported_and_can_be_had(tmp_path, name, expected):
    assert tensorspan.open(PROGRAMS / name).metadata == {"__constants__": list(expected)}
    report = tensorspan.convert(PROGRAMS / name, tmp_path / "weights.pt")
    assert [note["names"] for note in report["notes"] if note["code"] == "constants"] == [list(expected)]
    assert tensorspan.open(tmp_path / "weights.pt").metadata == {}
    assert {key: value.tolist() for key, value in constants_of(PROGRAMS / name, tmp_path).items()} == expected


def test_a_frozen_module_gives_its_constants_in_place_of_an_empty_state():
    shapes = {name: tuple(value.shape) for name, value in load(PROGRAMS / "frozen-2.8.pt").items()}
    assert list(shapes) == ["CONSTANTS.c0", "CONSTANTS.c1"]
    assert sorted(shapes.values()) == [(3,), (3, 2)]


def test_a_weight_that_only_code_would_restore_is_not_dropped(tmp_path):
    members = members_of(PROGRAMS / "own-state-2.8.pt")
    members["code/__torch__.py"] = members["code/__torch__.py"].replace(b"(state)[2]", b"torch.neg((state)[2])")
    assert list(load(write_archive(tmp_path / "a.pt", members))) == ["0.shift", "0.__getstate__.2"]


@pytest.mark.parametrize("name", ["traced-2.8.pt", "lite-2.8.ptl", "exported-2.8.pt2"])
def test_a_folder_with_a_program_converts_to_safetensors(tmp_path, name):
    (tmp_path / "in").mkdir()
    shutil.copy(PROGRAMS / name, tmp_path / "in")
    tensorspan.convert(tmp_path / "in", tmp_path / "a.safetensors")
    torch.testing.assert_close(load(tmp_path / "a.safetensors"), load(PROGRAMS / name), rtol=0, atol=0)


@pytest.mark.parametrize("name", ["scripted-2.8.pt", "exported-2.7.pt2"])
def test_bytes_and_a_mapping_give_what_a_path_gives(name):
    expected = load(PROGRAMS / name)["first.norm.weight" if "scripted" in name else "columns"]
    for state in (load((PROGRAMS / name).read_bytes()), tensorspan.load(PROGRAMS / name, "torch", mmap=True)):
        assert torch.equal(state["first.norm.weight" if "scripted" in name else "columns"], expected)


class Marked(torch.Tensor):
    pass


@pytest.mark.slow
def test_exported_programs_of_this_pytorch(tmp_path):
    from torch._export.serde.serialize import _TORCH_TO_SERIALIZE_DTYPE
    from torch.export.pt2_archive._package import package_pt2

    net, block = Net().eval(), Block().eval()
    for dtype in _TORCH_TO_SERIALIZE_DTYPE:
        net.register_buffer("of_" + str(dtype)[6:], torch.tensor([1.0, 2.0]).to(dtype))
    net.register_buffer("empty", torch.zeros(0, 2))
    programs = {name: torch.export.export(each, (torch.rand(3, 2),)) for name, each in (("a", net), ("b", block))}
    # A tensor of a subclass is stored as a file of torch.save.
    programs["a"].state_dict["columns"] = net.columns.as_subclass(Marked)
    torch.export.save(programs["a"], tmp_path / "one.pt2")
    state = load(tmp_path / "one.pt2")
    assert_is_state(state, net)
    assert state["head.weight"] is state["blocks.0.linear.weight"]
    assert constants_of(tmp_path / "one.pt2", tmp_path)["cache"].tolist() == [3, 4]

    package_pt2(tmp_path / "two.pt2", exported_programs=programs)
    assert_is_state(load(tmp_path / "two.pt2")["a"], net)
    assert_is_state(load(tmp_path / "two.pt2")["b"], block)
    assert sorted(tensorspan.open(tmp_path / "two.pt2").metadata["__constants__"]) == ["a.cache", "a.mask"]

    members = members_of(tmp_path / "one.pt2")
    config = json.loads(members["data/weights/model_weights_config.json"])["config"]
    for changes, cause in (
        ({"data/weights/" + config["head.bias"]["path_name"]: b""}, "meta device"),
        ({"data/weights/" + config["head.bias"]["path_name"]: b"1234"}, "head.bias.*outside its storage"),
        ({"data/weights/model_weights_config.json": b'{"config": {"w": {}}}'}, '"path_name" is missing'),
        ({"archive_version": b"1"}, 'version "1"'),
    ):
        with pytest.raises(FormatError, match=cause):
            load(write_archive(tmp_path / "bad.pt2", members | changes))


@pytest.mark.parametrize("make", [Net, Assorted, lambda: torch.fx.symbolic_trace(Block())])
def test_a_package_with_one_module_gives_its_state_dict(tmp_path, make):
    module = make()
    next(module.parameters()).note = "no part of the state"
    path = packaged(tmp_path / "a.pt", config={"width": 2}, model=module)
    assert_is_state(load(path), module)
    assert not any(tensorspan.open(path).info(name).attributes for name in module.state_dict())


def test_a_package_lists_its_other_tensors(tmp_path):
    constants = constants_of(packaged(tmp_path / "a.pt", model=nn.Sequential(Net())), tmp_path)
    assert {name: value.tolist() for name, value in constants.items()} == {"0.cache": [3, 4], "0.mask": [1, 0.5]}


def test_a_package_with_several_pickles_gives_each_by_its_name(tmp_path):
    net = Net()
    path = packaged(tmp_path / "a.pt", whole=net, parts={"step": 3, "head": net.head}, state=net.state_dict())
    found = load(path)
    assert list(found) == ["my/models/whole", "my/models/parts", "my/models/state"]
    assert_is_state(found["my/models/whole"], net)
    assert_is_state(found["my/models/state"], net)
    assert_is_state(found["my/models/parts"]["head"], net.head)
    assert found["my/models/parts"]["step"] == 3
    assert found["my/models/whole"]["gain"] is found["my/models/state"]["gain"]
    tensorspan.convert(path, tmp_path / "a.safetensors", root="my/models/whole")
    assert_is_state(load(tmp_path / "a.safetensors"), net)


def test_an_archive_with_no_weights_to_give_says_what_it_is(tmp_path):
    compiled = {"archive_format": b"pt2", "archive_version": b"0", "data/aotinductor/model/a.wrapper.so": b"\x7fELF"}
    for path, cause in (
        (PROGRAMS / "function-2.8.pt", "TorchScript program that holds no weights"),
        (PROGRAMS / "meta-2.8.pt", "meta device"),
        (PROGRAMS / "flatbuffer-2.8.ptl", "PyTorch Mobile flatbuffer"),
        (packaged(tmp_path / "a.pt", model=nn.ReLU()), "torch.package that holds no weights"),
        (write_archive(tmp_path / "a.pt2", compiled), "AOTInductor"),
    ):
        with pytest.raises(FormatError, match=f"{path.name}: .*{cause}"):
            load(path)


def test_a_damaged_pickle_of_a_package_is_not_taken_for_another_resource(tmp_path):
    members = members_of(packaged(tmp_path / "a.pt", first=Block(), second=Block()))
    del members["notes/blob"]
    members["my/models/second"] = members["my/models/second"][:-9]
    with pytest.raises(FormatError, match=r'"my/models/second" cannot be read'):
        load(write_archive(tmp_path / "b.pt", members))


@pytest.mark.parametrize("name", ["lite-2.8.ptl", "traced-1.2.pt", "exported-2.8.pt2", "packaged-script-2.8.pt"])
def test_a_missing_or_cut_member_never_gives_other_weights(tmp_path, name):
    whole, members = list(load(PROGRAMS / name)), members_of(PROGRAMS / name)
    for member, content in members.items():
        without = {key: value for key, value in members.items() if key != member}
        for changed in (without, without | {member: content[:1]}):
            # Nothing else tells TorchScript from a file of torch.save.
            if changed is without and member == "constants.pkl":
                continue
            try:
                assert list(load(write_archive(tmp_path / "a", changed))) == whole, member
            except FormatError as error:
                assert str(tmp_path) in str(error)


@pytest.mark.parametrize("name", ["lite-2.8.ptl", "exported-2.7.pt2", "exported-2.8.pt2", "packaged-script-2.8.pt"])
def test_a_cut_off_program_is_not_taken_for_an_archive_inside_it(name):
    whole = (PROGRAMS / name).read_bytes()
    for size in range(len(whole) - 1, 100, -397):
        with pytest.raises(FormatError, match="cut off"):
            load(whole[:size])


def test_modules_that_share_without_end_are_refused(tmp_path):
    code = b"class M(Module):\n  __parameters__ = []\n  __buffers__ = []\n"
    opcodes = b"c__torch__\nM\nq\0)\x81}bq\1" + b"0h\0)\x81}(U\1ah\1U\1bh\1ubq\1" * 60
    members = {"data.pkl": opcodes + b".", "constants.pkl": b").", "code/__torch__.py": code}
    with pytest.raises(FormatError, match="which is the limit"):
        load(write_archive(tmp_path / "a.pt", members, zipfile.ZIP_DEFLATED))
    with pytest.raises(FormatError, match="nested over 200"):
        load(write_archive(tmp_path / "a.pt", members | {"data.pkl": b"c__torch__\nM\n)\x81q\0}U\1ah\0sb."}))
