from argparse import Namespace

import torch

network = torch.nn.ModuleDict({"fc": torch.nn.Linear(3, 2)})
torch.save({"model": network.state_dict(), "epoch": 3, "config": Namespace(lr=0.1)}, "checkpoint.pt")
torch.save(network.fc, "linear.pt")
