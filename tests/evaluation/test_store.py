"""The store loses no run, and never returns the run of another setting."""

import json
import multiprocessing
import shutil
import threading
from functools import partial

import numpy as np
import pytest
import torch

from pllkit import PartialLabelClassifier, methods
from pllkit.evaluation import compare
from pllkit.evaluation._fingerprint import fingerprint
from pllkit.evaluation._store import Record, Store
from tests.evaluation.test_compare import FEATURES, LABELS, MASK, Rule
from tests.support import ROOT

FORMATS = ROOT / "tests" / "formats"
WIDTH = 4


def add_many(path, name):
    store = Store(path)
    for number in range(25):
        store.add(f"{name} {number}", Record(name, number, "", 1.0, None, None, None, 0.0))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:os.fork")
def test_processes_that_share_a_store_lose_no_run(tmp_path):
    start = multiprocessing.get_context("fork").Process
    writers = [start(target=add_many, args=(tmp_path / "runs.json", name)) for name in "abcd"]
    for step in ("start", "join"):
        for writer in writers:
            getattr(writer, step)()
    assert len(Store(tmp_path / "runs.json").records) == 100
    assert {path.name for path in tmp_path.iterdir()} - {"runs.json.lock"} == {"runs.json"}


def closure(value):
    return lambda num_classes: torch.nn.Linear(value, num_classes)


def local_class(value):
    class Mine(methods.Method):
        weight = value

    return Mine


def with_default(value):
    def network(num_classes, width=value):
        return torch.nn.Linear(width, num_classes)

    return network


class Shift:
    def __init__(self, value):
        self.offsets = torch.zeros(5000).index_fill(0, torch.tensor([2500]), value)  # its repr leaves the middle out

    def apply(self, inputs, strength):
        return inputs + self.offsets


@pytest.mark.parametrize(
    "make",
    [
        closure,
        local_class,
        with_default,
        Shift,
        lambda value: Shift(value).apply,
        lambda value: partial(methods.get("lws"), leverage=value),
        lambda value: eval(f"lambda x: x + {value}"),
        lambda value: PartialLabelClassifier("cc", network=closure(value)),
        lambda value: Rule(np.random.RandomState(value)),
    ],
)
def test_a_fingerprint_is_equal_for_equal_settings_and_only_for_those(make):
    assert fingerprint(make(1)) == fingerprint(make(1)) != fingerprint(make(2))


def test_a_fingerprint_sees_the_globals_that_a_function_reads(monkeypatch):
    def network(num_classes):
        return torch.nn.Linear(WIDTH, num_classes)

    before = fingerprint(network)
    monkeypatch.setitem(globals(), "WIDTH", 5)
    assert fingerprint(network) != before


def test_what_cannot_be_looked_into_is_never_reused():
    sealed = closure(threading.Lock())
    assert fingerprint(sealed) != fingerprint(sealed)


def test_two_closures_with_one_name_get_their_own_runs(tmp_path):
    def views(scale):
        return lambda inputs, strength: scale * inputs

    run = partial(compare, FEATURES, MASK, ["cc"], truth=LABELS, splits=1, epochs=2, store=tmp_path / "runs.json")
    first, second, again = (run(views=views(scale)).runs for scale in (1, -1, 1))
    assert first.equals(again)
    assert first["calibration_error"][0] != second["calibration_error"][0]


def test_a_run_of_another_release_is_not_reused(monkeypatch):
    before = fingerprint(PartialLabelClassifier())
    monkeypatch.setattr("pllkit.__version__", "99")
    assert fingerprint(PartialLabelClassifier()) != before


def test_a_store_of_version_1_keeps_its_runs_of_changed_models_but_does_not_return_them(tmp_path):
    """The released pllkit wrote it with this very call."""
    path = shutil.copy(FORMATS / "store-v1-named.json", tmp_path)
    old = Store(path).records
    result = compare(FEATURES, MASK, ["auto", "cc"], truth=LABELS, splits=1, epochs=2, store=path)
    assert [record.method for record in old.values()] == ["auto", "cc"]
    assert not {record.cpu_seconds for record in old.values()} & set(result.runs["cpu_seconds"])
    assert old.items() < Store(path).records.items()


def test_a_store_of_version_2_opens_whole():
    stored = json.loads((FORMATS / "store-v2.json").read_text())
    assert stored["version"] == 2
    assert {key: vars(record) for key, record in Store(FORMATS / "store-v2.json").records.items()} == stored["runs"]
