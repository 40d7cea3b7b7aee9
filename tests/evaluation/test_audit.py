"""The audit of a label set, and its page."""

import json
from html.parser import HTMLParser

import numpy as np
import pytest

from pllkit import CandidateSet
from pllkit.evaluation import audit


def sets(**counts):
    return CandidateSet.from_lists([list(names) for names, count in counts.items() for _ in range(count)])


@pytest.mark.parametrize(("classes", "density"), [(6, 0.4), (200, 0.005)], ids=["dense", "sparse"])
def test_counts_match_a_plain_count(classes, density):
    rng = np.random.default_rng(0)
    mask = (rng.random((300, classes)) < density) | np.eye(classes, dtype=bool)[rng.integers(0, classes, 300)]
    result = audit(mask)
    assert result.class_counts.tolist() == mask[~mask.all(1)].sum(0).tolist()
    assert result.size_counts.tolist() == np.bincount(mask.sum(1)).tolist()
    assert json.loads(json.dumps(result.to_dict()))["rows"] == 300


@pytest.mark.parametrize(
    ("counts", "groups", "words"),
    [
        ({"ab": 50, "c": 50}, (("a", "b"),), "] always appear together"),
        ({"ab": 95, "a": 3, "b": 2, "c": 50}, (("a", "b"),), "nearly always appear together"),
        ({"abc": 20, "de": 50, "f": 20}, (("d", "e"), ("a", "b", "c")), "always appear together"),
        ({"ab": 50}, (("a", "b"),), "always appear together"),
        ({"ab": 20, "b": 50, "c": 50}, (), "'a' always comes with 'b'"),
        ({"abc": 900, "a": 20, "b": 20, "c": 20}, (), "900 of 960 rows list every class"),
        ({"a": 1000, "b": 1000, "c": 20, "d": 1000, "e": 2}, (), "'e' is in 2, 'c' is in 20"),
    ],
)
def test_warnings(counts, groups, words):
    result = audit(sets(**counts))
    assert result.inseparable == groups
    assert words in str(result)


def test_sound_labels_get_no_warning():
    assert audit(sets(ab=30, bc=30, ac=30, a=5)).warnings == ()


def test_missing_labels_are_estimated_and_counted():
    rng = np.random.default_rng(0)
    rows = np.arange(1500)
    truth = rows % 3
    features = 10 * np.eye(3)[truth] + rng.normal(size=(1500, 3))
    given = np.where(rows < 150, (truth + rng.integers(1, 3, 1500)) % 3, truth)
    result = audit(CandidateSet.from_labels(given), features=features, truth=np.where(rows < 750, truth, -1))
    assert result.true_missing_rate == pytest.approx(150 / 750)
    assert result.missing_rate == pytest.approx(0.1, abs=0.04)
    assert set(np.argsort(-result.missing_prob)[:150]) == set(range(150))


def test_the_page_is_self_contained_and_names_stay_text(tmp_path):
    names = ["<script>x</script>", r"$\oops{$", "猫 & {b}"]
    audit(CandidateSet.from_lists([names[:2]] * 12 + [names[2:]])).save(tmp_path / "a.html", title="<img src=x>")
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed((tmp_path / "a.html").read_text(encoding="utf-8"))
    kinds = [tag for tag, _ in tags]
    assert kinds.count("svg") == 3
    assert not {"script", "img", "link"} & set(kinds)
    links = [value for _, attributes in tags for name, value in attributes.items() if name.endswith(("href", "src"))]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert {*names, "<img src=x>"} <= set(texts)
