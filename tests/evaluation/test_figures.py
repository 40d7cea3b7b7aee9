"""The figures that an analyst reports."""

import pickle

import numpy as np
import pandas as pd
import pytest

from pllkit import Annotations, metrics
from pllkit.evaluation import audit, resolve
from tests.sources import gaussian_classes, majority, voted

TRUTH = np.random.default_rng(0).choice(3, 900, p=[0.6, 0.3, 0.1])
VOTES = voted(TRUTH, np.array([0.95, 0.9, 0.4, 0.4, 0.4]), 5, seed=0)
DRAWN = np.arange(900) < 200


def resolved(truth=TRUTH, votes=VOTES):
    return resolve(None, Annotations.from_matrix(votes), checked=np.where(DRAWN, truth, -1), drawn=DRAWN)


def test_changes_are_the_unchecked_rows_whose_label_lacks_the_most_votes():
    result = resolved()
    counts, labels = (VOTES[..., None] == np.arange(3)).sum(1), result.label_probs.argmax(1)
    changed = np.flatnonzero((counts[np.arange(900), labels] < counts.max(1)) & ~DRAWN)
    assert result.changes.rows.tolist() == changed.tolist()
    assert result.changes.pairs["rows"].sum() == len(changed) > 30
    assert str(result.changes).endswith(": a gain")


def test_changes_that_the_checked_rows_call_a_loss_are_not_made():
    """Here the majority is the truth, and the two who agree most with each other often stand against it."""
    counts = (VOTES[..., None] == np.arange(3)).sum(1)
    result = resolved(truth=majority(VOTES))
    assert result.changes.plain_kept
    assert (counts[np.arange(900), result.label_probs.argmax(1)] == counts.max(1)).all()
    assert "left as they were given" in result.warnings[-1]
    assert result.estimated_accuracy > 0.85


def test_class_figures_need_rows_drawn_at_random():
    assert resolve(None, Annotations.from_matrix(VOTES)).class_figures["share"].isna().all()
    result = resolved()
    figures, labels = result.class_figures, result.label_probs.argmax(1)
    np.testing.assert_allclose(figures["share"], np.bincount(TRUTH) / 900, atol=0.04)
    assert ((figures["low"] < figures["share"]) & (figures["share"] < figures["high"])).all()
    precision, recall = metrics.precision_recall(labels[~DRAWN], TRUTH[~DRAWN], 3)
    np.testing.assert_allclose(figures[["precision", "recall"]][:2].T, [precision[:2], recall[:2]], atol=0.1)


@pytest.mark.parametrize("quality", ["good", "useless", "misleading"])
def test_the_share_intervals_cover_however_wrong_the_probabilities_are(quality):
    rng = np.random.default_rng(0)
    truth = rng.choice(4, 3000, p=[0.6, 0.3, 0.09, 0.01])
    lot = rng.integers(4, size=3000)
    guesses = {"good": np.where(rng.random(3000) < 0.9, truth, lot), "useless": lot, "misleading": (truth + 1) % 4}
    probs, covered, widths = np.eye(4)[guesses[quality]], [], []
    for _ in range(300):
        rows, others = np.split(rng.permutation(3000), [100])
        _, low, high = metrics.class_share_intervals(probs[others], probs[rows], truth[rows])
        shares = np.bincount(truth[others]) / len(others)
        covered.append((low <= shares) & (shares <= high))
        widths.append(high[0] - low[0])
    alone = metrics.accuracy_interval(np.arange(100) < 60, unchecked=2900)
    assert np.mean(covered, 0).min() > 0.925
    assert np.mean(widths) / (alone.high - alone.low) < (0.65 if quality == "good" else 1.08)


@pytest.mark.parametrize(("ordered", "published"), [(False, 0.743), (True, 0.815)])
def test_alpha_is_that_of_krippendorffs_example(ordered, published):
    observers = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
    votes = np.array([[-1 if value == "." else int(value) - 1 for value in row] for row in observers]).T
    annotations = Annotations.from_matrix(votes)
    assert metrics.krippendorff_alpha(annotations, ordered=ordered) == pytest.approx(published, abs=5e-4)
    assert resolve(None, annotations, ordered=ordered).alpha == pytest.approx(published, abs=5e-4)


def test_alpha_needs_pairs_of_votes_on_two_classes():
    assert np.isnan([metrics.krippendorff_alpha(counts) for counts in ([[1, 0], [0, 1]], [[2, 0], [3, 0]])]).all()


def test_the_page_opens_with_the_result_and_names_confusions_and_copies(tmp_path):
    good = voted(TRUTH, np.full(3, 0.9), 3, seed=1)
    votes = pd.DataFrame(np.c_[good, np.where(TRUTH == 2, 1, TRUTH), VOTES[:, 2], VOTES[:, 2]])
    votes.columns = ["a", "b", "c", "<i>", "x", "y"]
    result = resolved(votes=votes)
    (habit,) = result.annotator_confusions.query("annotator == '<i>' and share > 0.5").itertuples()
    assert (habit.label, habit.taken_for, result.copies) == (2, 1, (("x", "y"),))
    audit(Annotations.from_matrix(votes), resolution=result).save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    order = ["right labels", "alpha is", "true share", "What pllkit changed", "2 for 1", "copy each other", "set sizes"]
    assert sorted(order, key=page.index) == order
    assert "<i>" not in page
    assert "cannot be told apart" not in page


def test_votes_alone_give_no_model_and_can_be_pickled():
    result = pickle.loads(pickle.dumps(resolved()))
    assert result.model is None
    np.testing.assert_array_equal(result.label_probs, resolved().label_probs)


@pytest.mark.parametrize("kind", [np.asarray, lambda x: pd.DataFrame(x, index=[f"r{row}" for row in range(len(x))])])
def test_answers_go_by_their_index(kind):
    features, _, truth = gaussian_classes(0, rows=60, classes=3, spread=3)
    sheet = resolve(kind(features), truth, review=20).to_frame()
    sheet["checked"] = np.where(sheet["review"] != "", truth, -1)
    sheet = sheet.sort_values("probability")
    result = resolve(kind(features), truth, checked=sheet["checked"], drawn=sheet["review"] == "random")
    assert (result.checked == truth)[result.checked >= 0].tolist() == [True] * 20
    assert result.estimated_accuracy == 1


@pytest.mark.parametrize("name", ["gold", "checked"])
def test_a_column_of_a_shuffled_table_is_refused_whatever_its_name(name):
    features, _, truth = gaussian_classes(0, rows=60, classes=3)
    with pytest.raises(ValueError, match=r"pass checked.to_numpy\(\)"):
        resolve(features, truth, checked=pd.Series(truth, index=np.arange(60)[::-1], name=name))
    assert (resolve(features, truth, checked=pd.Series(truth, name=name)[::-1]).checked == truth).all()


def test_annotators_who_guess_are_named_but_not_those_with_few_votes(tmp_path):
    rows = np.arange(len(TRUTH))
    votes = pd.DataFrame(voted(TRUTH, np.full(3, 0.85), 3, seed=1), columns=["a", "b", "c"])
    votes["dice"] = np.random.default_rng(5).integers(3, size=len(rows))
    votes["always 0"] = 0
    votes["one batch"] = np.where(TRUTH == 0, 0, -1)
    votes["two votes"] = np.where(rows < 2, (TRUTH + 1) % 3, -1)
    annotations = Annotations.from_matrix(votes)
    result = resolve(None, annotations, seed=7)
    table = result.annotators.set_index("annotator")
    assert table.index[table["at_chance"]].tolist() == ["dice", "always 0"]
    for name in ("a", "b", "dice"):
        assert table["low"][name] < (votes[name] == TRUTH).mean() < table["high"][name]

    found = audit(annotations, resolution=result, ids=[f"item-{row}" for row in rows])
    found.save(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    shown = page.partition("<details>")[0]
    assert ("2 do no better than chance" in shown, shown.count("<table>"), "<svg" in shown) == (True, 1, False)
    closest = np.sort(result.label_probs)[:, -2] / result.label_probs.max(1)
    assert page.partition("one more vote")[2].partition("<td>")[2].startswith(f"item-{closest.argmax()}<")
    facts = [f"{(votes >= 0).sum().sum():,} votes from 7 annotators", f"{result.alpha:.2f}", "(seed 7)", "not measured"]
    assert all(fact in found.methods and fact in page for fact in facts)
    assert [line.split()[0] for line in found.methods.splitlines()[1:]] == ["Dawid", "Dempster,", "Krippendorff"]
