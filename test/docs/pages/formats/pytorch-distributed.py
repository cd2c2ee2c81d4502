import warnings

import torch
import torch.distributed.checkpoint as dcp

network = torch.nn.ModuleDict({"fc": torch.nn.Linear(3, 2)})
with warnings.catch_warnings(action="ignore"):
    dcp.save({"model": network.state_dict(), "step": 100}, checkpoint_id="step-100", no_dist=True)
