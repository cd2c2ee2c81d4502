import torch

model = torch.nn.ModuleDict({"linear": torch.nn.Linear(3, 2)})


def train(model):
    global step
    model.linear(torch.ones(3)).sum().backward()
    step = 1
