import pytest
import torch

from tests.support import ROOT


@pytest.fixture(autouse=True)
def _examples_on_path(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    yield
    torch.set_flush_denormal(False)  # the scripts turn it on
