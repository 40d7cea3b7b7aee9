"""What importing the package does, and what it offers."""

import inspect
import re

import pytest

import pllkit
from tests.support import ROOT, python


def test_sets_losses_and_updaters_work_without_loading_a_framework():
    program = """
import sys, numpy as np, pllkit
sets = pllkit.corruption.flip([0, 1], 3, flip_rate=0.5, seed=0)
pllkit.functional.cc_loss(np.zeros((2, 3)), sets[[0, 1]])
updater = pllkit.FredisUpdater(sets)
updater.step(np.eye(3)[:2])
updater.load_state_dict(updater.state_dict())
labels = pllkit.LabelUpdater(pllkit.Annotations.from_matrix([[0, 1], [1, 1], [2, 0]]), features=np.eye(3))
labels.observe(labels.targets[[0, 1]], [0, 1])
labels.step(), labels.annotators, labels.load_state_dict(labels.state_dict())
print(sorted({"torch", "jax", "pandas", "sklearn"} & set(sys.modules)))
"""
    assert python("-c", program).strip() == "[]"


def test_a_missing_extra_is_named():
    program = """
import sys, pllkit
sys.modules.update(pandas=None, sklearn=None)
for name in ("io", "PartialLabelClassifier", "evaluation"):
    try:
        getattr(pllkit, name)
    except ImportError as error:
        print(error)
"""
    assert python("-c", program).count('pip install ".[tools]"') == 3


def test_every_module_and_updater_is_offered_at_the_top():
    for name in pllkit.nn.__all__:
        assert getattr(pllkit, name) is getattr(pllkit.nn, name)
    assert {*pllkit.nn.__all__, *pllkit.updaters.__all__} - {*pllkit.__all__} == {"LabelReport", "UpdateReport"}
    with pytest.raises(AttributeError, match="no attribute 'Proden'"):
        _ = pllkit.Proden


@pytest.mark.parametrize("part", ["functional", "nn", "updaters", "corruption", "metrics"])
def test_every_public_name_has_a_doctest(part):
    module = getattr(pllkit, part)
    assert [name for name in module.__all__ if ">>>" not in inspect.getdoc(getattr(module, name))] == []


def test_packages_use_each_other_only_through_their_faces():
    found = [
        f"{path.name}: {match[0]}"
        for path in (ROOT / "src" / "pllkit").rglob("*.py")
        for match in re.finditer(r"(?:from|import) pllkit\.(\w+)[\w.]*\._\w+", path.read_text(encoding="utf-8"))
        if match[1] != path.relative_to(ROOT / "src" / "pllkit").parts[0]
    ]
    assert found == []


def test_every_kernel_has_its_formula():
    import pllkit.functional as F
    from pllkit._backend._torch_kernels import KERNELS
    from pllkit._backend._torch_shortcuts import SHORTCUTS

    formulas = [value for module in vars(F).values() if inspect.ismodule(module) for value in vars(module).values()]
    assert {value.kernel for value in formulas if inspect.isfunction(value) and "kernel" in vars(value)} == {
        *KERNELS,
        *SHORTCUTS,
    }
