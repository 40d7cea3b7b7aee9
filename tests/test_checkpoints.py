"""Resuming, stored formats of every version, and bad checkpoints."""

import pickle

import pytest
import torch

import pllkit
from pllkit import CandidateSet
from tests.support import (
    CLASSES,
    ROOT,
    ROWS,
    STATEFUL,
    UPDATERS,
    advance,
    batch,
    everything,
    python,
    same,
    sets,
    states,
)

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


@pytest.mark.parametrize("version", [1, 2, 3])
def test_state_dicts_of_each_version_still_open(version):
    stored = torch.load(FORMATS / f"states-v{version}.pt", weights_only=True)
    parts = everything() | {"teacher": pllkit.EmaTeacher(torch.nn.Linear(2, 1))}
    assert stored.keys() >= {"proden", "teacher", "fredis_updater"}
    for name, state in stored.items():
        parts[name].load_state_dict(state)
        if name not in UPDATERS:
            assert state.pop("format_version") == version
            assert same({key: parts[name].state_dict()[key] for key in state}, state)
    fresh = everything()
    if version < 3:  # the paper's rule was the only one
        fresh["fredis_updater"] = UPDATERS["fredis_updater_by_the_paper"]()
    advance(fresh, range(7))
    for name in stored.keys() & {name for name in UPDATERS if not name.startswith("label")}:
        assert parts[name].step() == fresh[name].step()
        assert parts[name].candidates == fresh[name].candidates
        assert [one.removed for one in parts[name].history] == [one.removed for one in fresh[name].history]


def test_the_first_state_of_the_adaptive_loss_still_opens():
    stored = torch.load(FORMATS / "adaptive-v2.pt", weights_only=True)
    loss_fn, b = STATEFUL["adaptive"].make(), batch(9)
    loss_fn.load_state_dict(stored["state"])
    del stored["state"]["format_version"]
    assert same({key: loss_fn.state_dict()[key] for key in stored["state"]}, stored["state"])
    torch.testing.assert_close(loss_fn.posterior(b.logits, b.mask, b.index), stored["posterior"])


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
        (state | {"format_version": torch.tensor(4)}, "later pllkit"),
        (state | {last: state[last][1:]}, "another size"),
        (state | {last: state[last] * torch.nan}, "damaged"),
        ({key: value for key, value in state.items() if key != last}, "lacks"),
    ]
    assert_refused(part, bad_states)


def test_a_checkpoint_of_other_classes_another_method_or_an_impossible_rate_is_refused():
    saved = advance(everything(), range(3))
    assert_refused(pllkit.CavlLoss(ROWS, 500), [(saved["cavl"], "num_classes is 5, expected 500")])
    assert_refused(pllkit.ProdenLoss(ROWS, 500, max_candidates=4), [(saved["proden_sparse"], "another size")])
    assert_refused(pllkit.ProdenLoss(ROWS, CLASSES), [(saved["lws"], "from another method")])
    assert_refused(STATEFUL["valen"].make(), [(saved["idgp"], "from another method")])
    for name, key in [("noise_aware", "rate"), ("alim", "weight"), ("pico", "prototypes"), ("solar", "prior")]:
        seven = {f"{key}.values": torch.full_like(saved[name][f"{key}.values"], 7)}
        assert_refused(STATEFUL[name].make(), [(saved[name] | seven, "damaged")])
    pllkit.FredisLoss(ROWS, CLASSES).load_state_dict(saved["proden"])  # a confidence can start another method


def test_a_loss_of_ones_own_may_store_weights_that_are_not_scaled():
    class Chances(pllkit.nn.TableLoss):
        def next_weights(self, logits, mask, index):
            return logits.sigmoid() * mask

    state = advance({"proden": Chances(ROWS, CLASSES)}, range(3))["proden"]
    assert state["table.values"].sum(1).max() > 1.5
    Chances(ROWS, CLASSES).load_state_dict(state)


def extended(kind, *arguments):
    """An instance of a subclass that adds a parameter, a buffer and a submodule, all random."""
    part = type("Extended", (kind,), {})(*arguments)
    part.scale, part.layer = torch.nn.Parameter(torch.rand(2)), torch.nn.Linear(2, 2)
    part.register_buffer("counts", torch.rand(3))
    return part


EXTENSIBLE = [(pllkit.CcLoss,), (pllkit.ProdenLoss, ROWS, CLASSES), (pllkit.EmaTeacher, torch.nn.Linear(2, 1))]


@pytest.mark.parametrize("recipe", EXTENSIBLE, ids=lambda recipe: recipe[0].__name__)
def test_what_a_subclass_adds_is_saved_and_loaded(recipe):
    state, part = extended(*recipe).state_dict(), extended(*recipe)
    assert {"scale", "counts", "layer.weight"} < state.keys()
    part.load_state_dict(state)
    assert same(part.state_dict(), state)
    with pytest.raises(RuntimeError, match=r'Missing key.*"scale"'):
        part.load_state_dict({key: value for key, value in state.items() if key != "scale"})


@pytest.mark.parametrize("recipe", EXTENSIBLE, ids=lambda recipe: recipe[0].__name__)
def test_a_subclass_opens_a_checkpoint_of_version_1_that_lacks_its_parameters(recipe):
    old = {key: value for key, value in extended(*recipe).state_dict().items() if key not in ("scale", "counts")}
    del old["format_version"]
    if recipe[0] is not pllkit.CcLoss:
        old["format_version"] = torch.tensor(1)
    part = extended(*recipe)
    with pytest.warns(UserWarning, match=r"lacks \['scale', 'counts'\]"):
        part.load_state_dict(old)
    assert torch.equal(part.layer.weight, old["layer.weight"])


@pytest.mark.parametrize("name", STATEFUL)
def test_a_loss_on_the_meta_device_is_loaded_by_assignment(name, device):
    trained = everything()[name]
    advance({name: trained}, range(3))
    state, part = trained.to(device).state_dict(), everything()[name].to("meta")
    with pytest.warns(UserWarning, match="pass assign=True"):
        part.load_state_dict(state)
    part.load_state_dict(state, assign=True)
    assert same(part.state_dict(), state)
    arguments = STATEFUL[name].read(batch(9, device=device))
    assert part(*arguments) == trained(*arguments)


@pytest.mark.parametrize("name", UPDATERS)
def test_a_bad_checkpoint_leaves_an_updater_as_it_was(name):
    saved = advance(everything(), range(4))
    part, state = UPDATERS[name](), saved[name]
    bad_states = [
        (state | {"format_version": 3}, "later pllkit"),
        (state | {"archive": state["archive"][:-40]}, "damaged"),
        (type(part)(sets().take(slice(5))).state_dict(), "another size"),
        (type(part)(sets().take(slice(None, None, -1))).state_dict(), "other data"),
        (saved[next(other for other in UPDATERS if other[:5] != name[:5])], f"not a pllkit.{type(part).__name__}"),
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
