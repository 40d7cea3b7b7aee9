"""Sources with different classes are merged by name."""

import pytest

from pllkit import Annotations, CandidateSet, LabelUpdater

PETS = CandidateSet.from_lists([["dog"], ["cat", "dog"]], classes=["dog", "cat"])
WILD = CandidateSet.from_lists([["fox", "cat"]])


def test_each_row_keeps_its_own_candidates():
    joined = CandidateSet.concatenate([PETS, WILD])
    assert joined == CandidateSet.from_lists([["dog"], ["cat", "dog"], ["cat", "fox"]])
    assert CandidateSet.concatenate([PETS, PETS]).classes == ("dog", "cat")
    assert CandidateSet.concatenate([WILD], classes=["fox", "owl", "cat"]).to_numpy().tolist() == [[True, False, True]]


def test_votes_keep_their_annotators():
    first = [1, 1, 2], ["Ana", "Bo", "Ana"], ["cat", "dog", "dog"]
    second = [3, 3], ["Cy", "Bo"], ["ant", "cat"]
    joined = Annotations.concatenate([Annotations.from_long(*first), Annotations.from_long(*second)])
    whole = Annotations.from_long(*(one + other for one, other in zip(first, second, strict=True)))
    assert (joined.annotators, joined.items, joined.candidates) == (whole.annotators, whole.items, whole.candidates)
    assert LabelUpdater(joined).state_dict() == LabelUpdater(whole).state_dict()


def test_ranks_keep_their_order():
    joined = Annotations.concatenate([Annotations.from_ranked([["fox", "cat"]]), Annotations.from_ranked([["ant"]])])
    assert LabelUpdater(joined).targets[:].argmax(1).tolist() == [2, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: CandidateSet.concatenate([]), "empty"),
        (lambda: CandidateSet.concatenate(PETS), "list of CandidateSet"),
        (lambda: CandidateSet.concatenate([PETS, CandidateSet([[1, 0]])]), "only ids"),
        (lambda: CandidateSet.concatenate([PETS, WILD], classes=["cat", "dog"]), r"lacks \['fox'\]"),
        (
            lambda: Annotations.concatenate([Annotations.from_ranked([[0, 1]]), Annotations.from_counts([[1, 2]])]),
            "one kind",
        ),
    ],
)
def test_parts_that_do_not_fit_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
