"""What is particular to LabelUpdater. The protocol, checkpoints and processes are tested with the other updaters."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from pllkit import Annotations, CandidateSet, LabelUpdater, PartialLabelClassifier
from pllkit.updaters._soft import _largest
from tests.sources import gaussian_classes, guessed_by_a_model, majority, voted
from tests.support import ROOT, UPDATERS, advance, python

SKILLS = [0.95, 0.9, 0.4, 0.3, 0.3, 0.3]


def right(updater, truth):
    return (updater.label_probs.argmax(1) == truth).mean()


def crowd(seed=0):
    features, _, truth = gaussian_classes(seed, rows=600)
    return features, voted(truth, SKILLS, 3, seed), truth


def train(updater, features, rounds=4):
    """A linear model on the soft labels, as the user's network."""
    (rows, width), model = updater.targets.shape, LogisticRegression()
    for _ in range(rounds):
        model.fit(features.repeat(width, 0), np.tile(np.arange(width), rows), updater.targets[:].ravel())
        report = updater.step(model.predict_proba(features))
    return report


@pytest.mark.parametrize(
    "annotations",
    [
        Annotations.from_counts([[9, 1], [1, 9]]),
        Annotations.from_ranked([[0, 1], [1, 0]]),
        Annotations.from_scores([[0.9, 0.1], [0.1, 0.9]]),
    ],
)
def test_votes_ranks_and_scores_all_reach_the_targets(annotations):
    assert (np.diag(LabelUpdater(annotations).targets) > 0.7).all()


def test_targets_have_the_type_and_shape_of_their_index_and_follow_the_steps():
    updater = LabelUpdater(CandidateSet.from_lists([[0, 1], [1, 2], [0, 2]]))
    targets = updater.targets
    for array, kind in [(np.array, np.ndarray), (torch.tensor, torch.Tensor), (jnp.array, jax.Array)]:
        found = targets[array([[2, 0]])]
        assert isinstance(found, kind)
        assert (found.shape, np.asarray(found).dtype) == ((1, 2, 3), np.float32)
    updater.step([[0.1, 0.8, 0.1], [0.1, 0.1, 0.8], [0.8, 0.1, 0.1]])
    assert targets[:].argmax(1).tolist() == [1, 2, 0]
    with pytest.raises(IndexError, match="out of range"):
        targets[np.array([-1])]


@pytest.mark.parametrize("dense_cells", [0, 10**6])
def test_targets_read_on_a_device_are_the_hosts_and_follow_the_steps(dense_cells, device, monkeypatch):
    monkeypatch.setattr("pllkit.updaters._soft._DENSE_CELLS", dense_cells)
    monkeypatch.setattr("pllkit.updaters._soft._stays_on_device", torch.is_tensor)
    rng = np.random.default_rng(0)
    mask = rng.random((30, 40)) < 0.5
    mask[3] = True  # which says nothing
    updater, rows = LabelUpdater(CandidateSet(mask)), np.array([[3, 7], [29, 7]])
    for _ in range(2):
        np.testing.assert_allclose(
            updater.targets[torch.tensor(rows).to(device)].cpu(), updater.targets[rows], atol=1e-6
        )
        padded = updater.targets.padded(torch.tensor(rows - 5).to(device)).cpu()
        np.testing.assert_allclose(padded, updater.targets.padded(rows - 5), atol=1e-6)
        updater.step(rng.dirichlet(np.ones(40), 30))


@pytest.mark.parametrize("width", [40, 512, 1003])
def test_a_large_table_keeps_each_rows_largest_cells(width):
    table = np.random.default_rng(0).random((50, width))
    table[0, -16:] += 1
    table[1, :: width // 8] += 1
    np.testing.assert_array_equal(np.sort(_largest(table, 16)), np.sort(table.argsort()[:, -16:]))


def test_a_crowd_too_large_to_keep_its_terms_gets_the_same_targets(monkeypatch):
    votes = Annotations.from_matrix(crowd()[1])
    kept = LabelUpdater(votes).label_probs
    monkeypatch.setattr("pllkit.labels._people._KEPT_CELLS", 0)
    np.testing.assert_allclose(LabelUpdater(votes).label_probs, kept, atol=1e-5)


def test_the_annotators_and_then_the_network_each_improve_on_the_majority():
    features, votes, truth = crowd()
    updater = LabelUpdater(Annotations.from_matrix(votes))
    alone = right(updater, truth)
    train(updater, features)
    assert (majority(votes) == truth).mean() + 0.1 < alone < right(updater, truth) - 0.08
    np.testing.assert_allclose([annotator.accuracy for annotator in updater.annotators], SKILLS, atol=0.07)
    assert [annotator.votes for annotator in updater.annotators] == (votes >= 0).sum(0).tolist()
    assert np.diag(updater.annotators[0].confusions).min() > 0.8


def test_a_models_guesses_are_mended_only_once_answers_or_the_user_accept_that():
    features, guesses, truth = guessed_by_a_model(1, rows=800, spread=1.5)
    updater = LabelUpdater(guesses)
    first = right(updater, truth)
    assert updater.step(np.eye(5)[np.zeros(800, int)]).changed == 0
    assert updater.annotators is None
    assert right(LabelUpdater(guesses, features=features), truth) == first
    checked = np.where(np.arange(800) < 200, truth, -1)
    for told in ({"accept_suggestions": True}, {"checked": checked}):
        updater = LabelUpdater(guesses, features=features, **told)
        train(updater, features, 2)
        assert (updater.label_probs.argmax(1) == truth)[200:].mean() > first + 0.05


def test_the_report_measures_on_answers_that_the_targets_never_see():
    _, votes, truth = crowd()
    checked, drawn = np.where(np.arange(600) < 100, truth, -1), np.arange(600) < 60
    misled = np.where(drawn, (checked + 1) % 5, checked)
    one, other = (
        LabelUpdater(Annotations.from_matrix(votes), checked=given, drawn=drawn) for given in (checked, misled)
    )
    report, _ = (updater.step(np.full((600, 5), 0.2)) for updater in (one, other))
    assert np.array_equal(one.targets, other.targets)
    assert (report.held_out, report.accuracy) == (60, (one.targets[:60].argmax(1) == truth[:60]).mean())
    assert np.array_equal(one.targets[60:100], np.eye(5)[truth[60:100]])
    assert np.array_equal(one.label_probs[:100], np.eye(5)[truth[:100]])


def test_a_class_that_is_being_lost_is_named():
    updater = LabelUpdater(CandidateSet.from_lists([["cat"], ["dog"]] * 50 + [["cat", "owl"], ["dog", "owl"]] * 10))
    assert updater.step(np.full((120, 3), 1 / 3)).lost == ()
    for _ in range(10):
        report = updater.step(np.tile([[0.99, 0.005, 0.005], [0.005, 0.99, 0.005]], (60, 1)))
    assert "losing ['owl']" in str(report)


def test_a_row_with_no_vote_has_no_loss_until_something_is_known_of_it():
    votes = Annotations.from_matrix([[0, 0], [1, 1], [-1, -1]])
    assert LabelUpdater(votes).targets[:].sum(1).round(3).tolist() == [1, 1, 0]
    assert LabelUpdater(votes, otherwise=1).targets[2].argmax() == 1


@pytest.mark.parametrize(
    ("told", "recall"), [({"otherwise": 0}, 0.8), ({"class_shares": [0.85, 0.05, 0.05, 0.05]}, 0.85)]
)
def test_rare_classes_survive_where_most_rows_list_every_class(told, recall):
    features, _, truth = gaussian_classes(0, rows=1500, classes=4, spread=1.5, shares=[0.85, 0.05, 0.05, 0.05])
    matched = truth * (np.random.default_rng(0).random(1500) < 0.6)
    updater = LabelUpdater(CandidateSet((matched[:, None] == np.arange(4)) | (matched[:, None] == 0)), **told)
    assert train(updater, features, 10).lost == ()
    hits = updater.label_probs.argmax(1) == truth
    assert hits[truth > 0].mean() > recall
    assert hits[truth == 0].mean() > 0.95


def test_a_large_table_keeps_the_likeliest_classes_and_gives_the_same_labels(monkeypatch):
    truth = np.arange(300) % 40
    votes = Annotations.from_matrix(voted(truth, SKILLS, 3, 0))
    probs = softmax(5 * np.eye(40)[truth] + np.random.default_rng(0).normal(size=(300, 40)), 1)
    dense = LabelUpdater(votes)
    monkeypatch.setattr("pllkit.updaters._soft._DENSE_CELLS", 0)
    compact, resumed = LabelUpdater(votes), LabelUpdater(votes)
    assert dense.step(probs).changed == pytest.approx(compact.step(probs).changed, abs=2)
    assert (compact.targets[:].argmax(1) == dense.targets[:].argmax(1)).mean() > 0.98
    np.testing.assert_allclose(compact.targets[:].sum(1), 1, atol=1e-5)
    assert len(compact.state_dict()["archive"]) < len(dense.state_dict()["archive"])
    resumed.load_state_dict(compact.state_dict())
    assert np.array_equal(resumed.targets, compact.targets)


def test_growing_keeps_the_predictions_and_the_history():
    features, votes, truth = crowd()
    annotations = Annotations.from_matrix(votes)
    updater = LabelUpdater(annotations.take(slice(400)))
    targets = updater.targets
    train(updater, features[:400])
    updater.grow(annotations)
    hits = targets[:].argmax(1) == truth
    assert (len(hits), len(updater.history)) == (600, 4)
    assert hits[:400].mean() > 0.93 > hits[400:].mean() > 0.7
    with pytest.raises(ValueError, match="must begin with the 600 rows"):
        updater.grow(annotations.take(np.arange(600)[::-1]))


def test_a_checkpoint_of_other_votes_on_the_same_sets_is_refused():
    state = LabelUpdater(Annotations.from_counts([[9, 1], [1, 9]])).state_dict()
    with pytest.raises(ValueError, match="other data"):
        LabelUpdater(Annotations.from_counts([[1, 9], [9, 1]])).load_state_dict(state)


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (1, "label_updater"),
        (1, "label_updater_of_votes"),
        (2, "label_updater_with_vectors"),
        (2, "label_updater_of_votes"),
    ],
)
def test_a_state_of_each_version_still_opens(version, name):
    stored = torch.load(ROOT / "tests" / "formats" / f"label-updater-v{version}.pt", weights_only=True)[name]
    updater = UPDATERS[name]()
    updater.load_state_dict(stored["state"])
    assert np.array_equal(updater.targets, stored["targets"])
    advance({name: updater}, range(7, 9))
    assert len(updater.history) == 3


def test_it_imports_no_torch():
    program = """
import sys, numpy as np
from pllkit import Annotations, LabelUpdater
updater = LabelUpdater(Annotations.from_matrix(np.arange(60).reshape(30, 2) % 3), features=np.eye(30))
updater.step(updater.targets[np.arange(30)])
updater.load_state_dict(updater.state_dict())
print("torch" in sys.modules, "sklearn" in sys.modules)
"""
    assert python("-c", program).split() == ["False", "False"]


def test_as_a_named_method_it_gets_the_votes_and_not_just_their_sets():
    features, votes, truth = crowd()
    model = PartialLabelClassifier("label_updater", model="linear", epochs=60, input_noise=0.1, random_state=0)
    given = Annotations.from_matrix(votes)
    fits = [model.fit(features, y).held_out_probs_ for y in (given, given.candidates)]
    of_votes, of_sets = ((probs.argmax(1) == truth).mean() for probs in fits)
    assert of_votes > of_sets > 0.85


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"annotations": [[1, 0]]}, TypeError, "Annotations or a CandidateSet"),
        ({"source": "crowd"}, ValueError, "source"),
        ({"features": np.zeros((3, 2))}, ValueError, "each of the 2 rows"),
        ({"features": np.full((2, 2), np.nan)}, ValueError, "NaN"),
        ({"checked": [0]}, ValueError, "checked"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        LabelUpdater(**{"annotations": Annotations.from_counts([[9, 1], [1, 9]])} | arguments)
