import torch
from safetensors.torch import save_file


def save_views_and_copies(views_path, copies_path):
    base = torch.arange(2100 * 2048, dtype=torch.float32).reshape(2100, 2048)
    views = {
        "rows": base[7:],
        "transposed": base.t(),
        "columns": base[:, 5:600],
        "stepped": base[::2, ::3],
        "permuted": base.reshape(21, 100, 2048).permute(2, 0, 1)[1::5],
        "broadcast": base[:, 3].expand(4, 2100),
    }
    torch.save(views, views_path)
    save_file({name: view.contiguous().clone() for name, view in views.items()}, copies_path)
