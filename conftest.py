"""Settings shared by the tests and the doctests."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "pllkit", derandomize=True, deadline=None, database=None, max_examples=40, suppress_health_check=list(HealthCheck)
)
settings.load_profile("pllkit")
torch.set_num_threads(1)
os.environ["OMP_NUM_THREADS"] = "1"  # for the processes that tests start
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # compiles twice as fast


@pytest.fixture(autouse=True)
def _doctest_names(doctest_namespace):
    doctest_namespace.update(np=np, torch=torch)


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    """Keep the tests, and the processes that they start, out of the user's cache of vectors."""
    os.environ["PLLKIT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def data_folder():
    """The folder of real data sets, which is not part of the project."""
    folder = os.environ.get("PLLKIT_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set PLLKIT_DATA to the folder of real data sets")
    return Path(folder)


@pytest.fixture(params=["cpu", *(pytest.param(name, marks=pytest.mark.gpu) for name in ("cuda", "mps"))])
def device(request):
    """Each kind of device that this machine has. ``make gpu-check`` runs the tests that take it."""
    present = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
    if not present[request.param]:
        pytest.skip(f"this machine has no {request.param} device")
    return request.param
