import pytest


@pytest.fixture(params=["safetensors", "zt", "mega"])
def any_path(request, tmp_path):
    """A path to save to, once for each format."""
    return tmp_path / f"model.{request.param}"
