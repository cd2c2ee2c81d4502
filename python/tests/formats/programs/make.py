"""Writes the files of this folder that the running PyTorch can make, as `python make.py`, on Python 3.7 or later.

Beside each file `NAME` is `NAME.json`, which has the `state_dict()` that this PyTorch loads from it. The committed
files were zipped again, with dots in the place of the folders that PyTorch had put in their debug text.
"""

import enum
import json
from pathlib import Path

import torch
from torch import nn

VERSION = tuple(int(number) for number in torch.__version__.split(".")[:2])


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2, bias=False)
        self.norm = nn.BatchNorm1d(2)

    def forward(self, x):
        return self.norm(self.linear(x))


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList([Block(), Block()])
        self.head = nn.Linear(2, 2)
        self.gain = nn.Parameter(torch.rand(2))
        self.register_buffer("columns", torch.rand(3, 2).double().t()[:, 1:])
        self.mask = torch.tensor([1.0, 0.5])
        if VERSION >= (1, 4):
            self.head.weight = self.blocks[0].linear.weight
        if VERSION >= (2, 3):
            self.register_buffer("cache", torch.tensor([3.0, 4.0]), persistent=False)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        x = self.head(x) * self.gain * self.mask + self.columns.sum().float()
        return x + self.cache if hasattr(self, "cache") else x


class Mode(enum.Enum):
    FAST = "fast"


class Table:
    def __init__(self, rows: torch.Tensor):
        self.rows = rows


class Assorted(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = self.second = Block()
        self.parts = nn.ParameterList([torch.rand(1), torch.rand(2)])
        self.named = nn.ModuleDict({"größe": nn.PReLU(), "a-b": nn.PReLU()})
        self.lstm = nn.LSTM(1, 1)
        self.tables = {"sines": [torch.tensor([0.25])]}
        self.mode = Mode.FAST
        self.table = Table(torch.tensor([0.75]))
        self.register_buffer("absent", None)
        for dtype in (torch.bool, torch.bfloat16, torch.float8_e4m3fn, torch.uint16):
            self.register_buffer("of_" + str(dtype)[6:], torch.arange(2).to(dtype))
        self.register_buffer("negated", torch.tensor([2.0])._neg_view())
        self.register_buffer("empty", torch.zeros(0))
        self.register_buffer("sparse", torch.eye(2).to_sparse())

    def forward(self, x):
        return self.second(self.first(x))


class OwnState(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.rand(2))
        self.register_buffer("shift", torch.rand(2))

    def forward(self, x):
        return x * self.weight + self.shift

    def __getstate__(self):
        return self.training, self.shift, self.weight

    def __setstate__(self, state: "tuple[bool, torch.Tensor, torch.Tensor]"):
        self.training = state[0]
        self.shift = state[1]
        self.weight = state[2]


def path_of(kind, extension):
    return str(Path(__file__).with_name("{}-{}.{}{}".format(kind, *VERSION, extension)))


def dense(tensor):
    return tensor if tensor.layout == torch.strided else tensor.to_dense()


def expect(path, state):
    values = {name: [str(tensor.dtype)[6:], dense(tensor).tolist()] for name, tensor in state.items()}
    Path(path + ".json").write_text(json.dumps(values) + "\n")


def save_scripts(net, example):
    from torch.utils import mkldnn

    torch.jit.export(OwnState.__getstate__)
    torch.jit.export(OwnState.__setstate__)
    quantized = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(2, 2), nn.PReLU()))
    for kind, program in {
        "scripted": torch.jit.script(Assorted()),
        "traced": torch.jit.trace(net, example),
        "frozen": torch.jit.freeze(torch.jit.script(nn.Linear(2, 3).eval())),
        "quantized": torch.jit.script(quantized),
        "own-state": torch.jit.script(nn.Sequential(OwnState())),
        "mkldnn": mkldnn.to_mkldnn(nn.Linear(2, 3).eval()),
        "function": torch.jit.trace(lambda x: x + x, example),
    }.items():
        path = path_of(kind, ".pt")
        program.save(path)
        expect(path, torch.jit.load(path).state_dict())

    torch.jit.script(nn.PReLU(device="meta")).save(path_of("meta", ".pt"))

    path = path_of("libtorch", ".pt")
    expect(path, torch.jit.load(path).state_dict())

    path = path_of("lite", ".ptl")
    torch.jit.script(Block())._save_for_lite_interpreter(path)
    expect(path, torch.jit.load(path).state_dict())
    torch.jit.script(nn.PReLU())._save_for_lite_interpreter(path_of("flatbuffer", ".ptl"), _use_flatbuffer=True)

    path = path_of("packaged-script", ".pt")
    torch.package.package_exporter._gate_torchscript_serialization = False
    with torch.package.PackageExporter(path) as exporter:
        exporter.extern("**")
        exporter.save_pickle("models", "model", nn.Sequential(nn.PReLU(), torch.jit.script(Block())))
    expect(path, torch.package.PackageImporter(path).load_pickle("models", "model").state_dict())


def main():
    torch.manual_seed(0)
    net, example = Net().eval(), torch.rand(3, 2)
    if VERSION < (2, 0):
        path = path_of("traced", ".pt")
        torch.jit.trace(net, example).save(path)
        expect(path, torch.jit.load(path).state_dict())
    if (1, 7) <= VERSION < (2, 0):
        from torch.package import PackageExporter

        path = path_of("package", ".pt")
        with PackageExporter(path, verbose=False) as exporter:
            exporter.extern("**")
            exporter.save_pickle("models", "model.pkl", net.blocks)
        expect(path, net.blocks.state_dict())
    if VERSION == (2, 8):
        save_scripts(net, example)
    if VERSION >= (2, 1):
        path = path_of("exported", ".pt2")
        if VERSION == (2, 1):
            from torch._export import load, save
        else:
            from torch.export import load, save
        save(torch.export.export(net, (example,)), path)
        expect(path, load(path).state_dict)


if __name__ == "__main__":
    main()
