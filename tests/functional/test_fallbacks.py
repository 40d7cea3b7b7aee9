"""What happens where torch, NumPy or the device lacks something that we use elsewhere."""

import runpy
from functools import partial

import numpy as np
import pytest
import torch

import pllkit
from pllkit import CandidateSet
from pllkit._backend import _torch_eager
from tests.support import STATEFUL, advance, batch, everything, sets


def test_a_term_with_no_kernel_takes_its_portable_formula():
    def squared(xp, logits, target):
        return xp.sum((logits - target) ** 2)[..., 0]

    xp, logits = _torch_eager.torch_backend(), torch.ones(1, 3, requires_grad=True)
    xp.run(squared, logits, torch.zeros(1, 3)).sum().backward()
    assert logits.grad.tolist() == [[2, 2, 2]]
    assert xp.run_without_gradient(squared, logits.detach(), torch.zeros(1, 3)).tolist() == [3]


@pytest.mark.parametrize(
    "hook",
    [
        "torch._C._are_functorch_transforms_active",
        "torch._C._is_tracing",
        "torch._C._len_torch_dispatch_stack",
        "torch._C._functorch.is_legacy_batchedtensor",
        "torch._log_softmax_backward_data",
        "torch.autograd.forward_ad._current_level",
    ],
)
def test_a_torch_without_a_private_hook_gets_the_portable_formulas(hook, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr(hook)
        module = runpy.run_path(_torch_eager.__file__)
    assert module["torch_backend"]() is module["_PORTABLE"]
    assert _torch_eager.torch_backend() is _torch_eager._EAGER


def losses_after_training():
    parts = {name: part for name, part in everything().items() if name in STATEFUL}
    states = advance(parts, range(3))
    return states, {name: part(*STATEFUL[name].read(batch(9))) for name, part in parts.items()}


def test_modules_give_the_same_without_the_private_hooks(monkeypatch):
    expected, student = losses_after_training(), torch.nn.Linear(1, 1)
    monkeypatch.setattr(_torch_eager, "_HAS_PRIVATE_HOOKS", False)
    monkeypatch.delattr(torch, "_foreach_lerp_")
    torch.testing.assert_close(losses_after_training(), expected)
    teacher, before = pllkit.EmaTeacher(student, 0.75), student.bias.item()
    student.bias.data += 4
    teacher.update()
    assert teacher.model.bias.item() == pytest.approx(before + 1)


def test_the_route_that_mps_takes_checks_indices_and_needs_no_index_copy(monkeypatch):
    expected, candidates = losses_after_training(), sets()
    monkeypatch.setattr(torch.Tensor, "is_cpu", False, raising=False)
    monkeypatch.setattr(torch.Tensor, "is_mps", True, raising=False)
    monkeypatch.setattr(torch.Tensor, "index_copy_", None, raising=False)
    torch.testing.assert_close(losses_after_training(), expected)
    with pytest.raises(ValueError, match="index is out of range"):
        candidates[torch.tensor([99])]
    with pytest.raises(ValueError, match="index is out of range"):
        STATEFUL["proden"].make()(torch.zeros(1, 5), torch.ones(1, 5).bool(), torch.tensor([99]))


def test_sets_with_over_two_billion_cells_combine_where_the_default_integer_has_32_bits(monkeypatch):
    sparse = CandidateSet.from_padded(np.arange(70_000)[:, None] % 7, num_classes=32_000)
    other = CandidateSet.from_padded(np.arange(70_000)[:, None] % 5, num_classes=32_000)
    union = sparse | other
    monkeypatch.setattr(np, "arange", partial(np.arange, dtype=np.int32))
    assert sparse | sparse == sparse
    assert sparse | other == union
    assert union & sparse == sparse
