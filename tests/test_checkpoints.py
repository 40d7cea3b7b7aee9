"""Resuming, stored formats of every version, and bad checkpoints."""

import pickle

import pytest
import torch

import pllkit
from pllkit import CandidateSet
from tests.support import CLASSES, ROOT, ROWS, STATEFUL, UPDATERS, advance, everything, python, same, sets, states

FORMATS = ROOT / "tests" / "formats"
RESUME = """
import sys, torch
from tests.support import advance, everything
parts = everything()
for name, state in torch.load(sys.argv[1], weights_only=True).items():
    parts[name].load_state_dict(state)
torch.save(advance(parts, range(7, 14)), sys.argv[1])
"""


def test_a_run_stopped_in_mid_epoch_goes_on_bit_for_bit_in_a_new_process(tmp_path):
    torch.save(advance(everything(), range(7)), tmp_path / "state.pt")
    python("-c", RESUME, tmp_path / "state.pt")
    assert same(torch.load(tmp_path / "state.pt", weights_only=True), advance(everything(), range(14)))


def test_candidate_sets_of_version_1_still_open():
    expected = CandidateSet.from_lists([["cat", "dog"], ["écureuil"]])
    assert CandidateSet.load(FORMATS / "candidates-v1.npz") == expected
    assert pickle.loads((FORMATS / "candidates-v1.pickle").read_bytes()) == expected


def test_state_dicts_of_version_1_still_open():
    stored = torch.load(FORMATS / "states-v1.pt", weights_only=True)
    parts = everything() | {"teacher": pllkit.EmaTeacher(torch.nn.Linear(2, 1))}
    assert stored.keys() >= {"proden", "teacher", "fredis_updater"}
    for name, state in stored.items():
        parts[name].load_state_dict(state)
        assert name in UPDATERS or same(parts[name].state_dict(), state)
    fresh = everything()
    advance(fresh, range(7))
    for name in UPDATERS:
        assert parts[name].step() == fresh[name].step()
        assert (parts[name].candidates, parts[name].history) == (fresh[name].candidates, fresh[name].history)


def test_a_candidate_file_from_a_later_version_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("pllkit.candidates._set._VERSION", 2)
        sets().save(tmp_path / "sets.npz")
    with pytest.raises(ValueError, match="later pllkit"):
        CandidateSet.load(tmp_path / "sets.npz")


def assert_refused(part, bad_states):
    before = part.state_dict()
    for state, message in bad_states:
        with pytest.raises(ValueError, match=message):
            part.load_state_dict(state)
        assert same(part.state_dict(), before)


@pytest.mark.parametrize("name", STATEFUL)
def test_a_bad_checkpoint_leaves_a_loss_as_it_was(name):
    part = everything()[name]
    state = advance({name: everything()[name]}, range(3))[name]
    last = [key for key, value in state.items() if value.is_floating_point() and value.ndim][-1]
    bad_states = [
        (state | {"format_version": torch.tensor(2)}, "later pllkit"),
        (state | {last: state[last][1:]}, "another size"),
        (state | {last: state[last] * torch.nan}, "damaged"),
        ({key: value for key, value in state.items() if key != last}, "lacks"),
    ]
    assert_refused(part, bad_states)


@pytest.mark.parametrize("name", UPDATERS)
def test_a_bad_checkpoint_leaves_an_updater_as_it_was(name):
    saved = advance(everything(), range(4))
    part, state = UPDATERS[name](), saved[name]
    bad_states = [
        (state | {"format_version": 2}, "later pllkit"),
        (state | {"archive": state["archive"][:-40]}, "damaged"),
        (type(part)(sets().take(slice(5))).state_dict(), "another size"),
        (type(part)(sets().take(slice(None, None, -1))).state_dict(), "other data"),
        (saved[next(other for other in UPDATERS if other != name)], f"not a pllkit.{type(part).__name__}"),
    ]
    assert_refused(part, bad_states)


def test_state_travels_inside_a_parent_module():
    def parent():
        return torch.nn.ModuleDict({"model": torch.nn.Linear(2, 2), "proden": pllkit.ProdenLoss(ROWS, CLASSES)})

    one, other = parent(), parent()
    advance({"proden": one["proden"]}, range(2))
    other.load_state_dict(one.state_dict())
    assert same(states(dict(one)), states(dict(other)))
    weights_alone = one["model"].state_dict(prefix="model.")
    assert "proden.table.values" in other.load_state_dict(weights_alone, strict=False).missing_keys
