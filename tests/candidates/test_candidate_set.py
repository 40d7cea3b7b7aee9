import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
import torch
from hypothesis import given, strategies as st

from pllkit import CandidateSet
from tests.support import batches

NAMES = ["cat", "dog", "fox"]
MASK = np.array([[1, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 0]], bool)
LISTS = [["cat", "dog"], ["fox"], ["cat", "dog", "fox"], ["dog"]]
SETS = CandidateSet(MASK, NAMES)


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda mask: mask.astype(np.uint8),
        lambda mask: mask.astype(float).tolist(),
        torch.tensor,
        lambda mask: torch.tensor(mask).bfloat16(),
        lambda mask: torch.tensor(mask).to_sparse(),
        jnp.asarray,
        scipy.sparse.csc_matrix,
        lambda mask: scipy.sparse.coo_array((mask.ravel() * 1.0, np.indices(mask.shape).reshape(2, -1))),
        CandidateSet,
    ],
)
def test_every_kind_of_mask_gives_the_same_sets(convert):
    assert CandidateSet(convert(MASK), NAMES).to_lists() == LISTS


def test_every_constructor_gives_the_same_sets():
    groups = {"pet": ["cat", "dog"], "animal": NAMES}
    built = [
        CandidateSet.from_lists([("dog", "cat", "dog"), {"fox"}, np.array(NAMES), ["dog"]]),
        CandidateSet.from_lists([[0, 1], torch.tensor([2]), range(3), [np.int8(1)]], classes=NAMES),
        CandidateSet.from_padded(torch.tensor([[1, -1, 0], [2, -1, -1], [2, 1, 0], [-1, -1, 1]]), classes=NAMES),
        CandidateSet.from_padded([[1, 1, 0], [2, 2, -1], [2, 1, 0], [1, 1, 1]], classes=NAMES),
        CandidateSet.from_complements([["fox"], ["cat", "dog"], [], ["cat", "fox"]]),
        CandidateSet.from_groups(["pet", "fox", "animal", "dog"], groups),
        CandidateSet.from_lists([*LISTS[:2], [], LISTS[3]], on_empty="full"),
    ]
    assert built == [SETS] * len(built)
    assert len({*built}) == 1
    assert (len(SETS), SETS.num_classes, SETS.classes, SETS.sizes.tolist()) == (4, 3, tuple(NAMES), [2, 1, 3, 1])


def test_integers_are_ids_unless_the_classes_are_integers():
    assert CandidateSet.from_labels([2, 0]).classes == (0, 1, 2)
    assert CandidateSet.from_labels([1999, 2024], classes=[2024, 1999]).to_numpy().tolist() == [[0, 1], [1, 0]]
    assert CandidateSet.from_groups([1, 0], {0: [0, 1], 1: [2], 2: [3]}).to_numpy().tolist() == [
        [0, 0, 1, 0],
        [1, 1, 0, 0],
    ]
    assert CandidateSet.from_padded(np.array([[200]], np.uint8), num_classes=300).to_lists() == [[200]]


def test_a_lookup_has_the_type_shape_and_device_of_its_index():
    for array in (np.array, torch.tensor, jnp.array):
        index = array([[3, 0], [0, 2]])
        assert type(SETS[index]) is type(index)
        assert np.array_equal(SETS[index], MASK[[[3, 0], [0, 2]]])
    for index in (1, slice(1, None), [], MASK[:, 0]):
        assert np.array_equal(SETS[index], MASK[index])
    assert SETS[torch.zeros(5, dtype=torch.int64, device="meta")].shape == (5, 3)


def test_a_lookup_that_cannot_read_its_index_gives_the_same_masks():
    sets, index = copy.copy(SETS), [[3, 0], [1, 2]]
    for _ in range(2):  # the second trace finds the tables of the first
        assert np.array_equal(jax.jit(lambda index: sets[index])(jnp.array(index)), MASK[index])
    assert np.array_equal(sets._lookup_on_device(torch.tensor(index)), MASK[index])
    fresh = copy.copy(SETS)
    compiled = torch.compile(lambda index: fresh[index], fullgraph=True, backend="eager")
    assert np.array_equal(compiled(torch.tensor(index)), MASK[index])


@given(batches(), st.randoms())
def test_set_operations_match_dense_masks(batch, random):
    mask = batch[1]
    other = batch[0] > 0
    other[np.arange(len(mask)), mask.argmax(1)] = True
    rows = random.choices(range(len(mask)), k=4)
    labels = batch[0].argmax(1)
    assert CandidateSet(mask) | CandidateSet(other) == CandidateSet(mask | other)
    assert CandidateSet(mask) & CandidateSet(other) == CandidateSet(mask & other)
    assert CandidateSet(mask).take(rows) == CandidateSet(mask[rows])
    assert np.array_equal(CandidateSet(mask).contains(labels), mask[np.arange(len(mask)), labels])


def test_it_is_immutable_and_its_memory_follows_the_candidates():
    mask = MASK.copy()
    sets = CandidateSet(mask, NAMES)
    mask[:] = sets.to_numpy()[:] = sets[[0, 1]][:] = sets.sizes[:] = 0
    assert pickle.loads(pickle.dumps(sets)) == SETS
    wide = CandidateSet.from_padded(np.arange(100_000)[:, None] % 10_000)
    assert len(pickle.dumps(wide)) < 12 * 100_000


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: CandidateSet([[1, 0], [0, 0]]), ValueError, r"rows \[1\].*on_empty"),
        (lambda: CandidateSet([0, 2, 1]), ValueError, "from_labels"),
        (lambda: CandidateSet([[0, 2], [1, -1]]), ValueError, r"\[2, -1\] in rows \[0, 1\].*from_padded"),
        (lambda: CandidateSet([[0, 2], [1]]), ValueError, "from_lists"),
        (lambda: CandidateSet([[1, np.nan]]), ValueError, "bool or 0/1"),
        (lambda: CandidateSet(scipy.sparse.csr_array([[1, 3]])), ValueError, "bool or 0/1"),
        (lambda: CandidateSet(MASK.T, NAMES), ValueError, r"\[K, N\]"),
        (lambda: CandidateSet(MASK, ["a", "b", "a"]), ValueError, "distinct"),
        (lambda: CandidateSet.from_lists(["cat", "dog"]), TypeError, r"rows\[0\] must be a list"),
        (lambda: CandidateSet.from_lists([["cat"], ["fxo"]], classes=NAMES), ValueError, r"'fxo'\] in rows \[1\]"),
        (lambda: CandidateSet.from_lists([["cat", 1]]), TypeError, "mixes"),
        (lambda: CandidateSet.from_lists([[True, False]]), TypeError, r"CandidateSet\(mask\)"),
        (lambda: CandidateSet.from_labels([0, -1]), ValueError, r"\[-1\] in rows \[1\]"),
        (lambda: CandidateSet.from_labels([0.5]), TypeError, "0.5"),
        (lambda: CandidateSet.from_padded([[0, 3]], num_classes=3), ValueError, "from 0 to 2"),
        (lambda: CandidateSet.from_complements([NAMES]), ValueError, "no candidate"),
        (lambda: SETS[[4]], ValueError, "out of range"),
        (lambda: SETS[torch.tensor([-1])], ValueError, "negative"),
        (lambda: SETS[[0.0]], TypeError, "integer"),
        (lambda: SETS.contains(["cat"]), ValueError, "4 rows"),
        (lambda: SETS | SETS.take([0]), ValueError, "shapes"),
        (lambda: SETS | CandidateSet(MASK, NAMES[::-1]), ValueError, "same classes"),
        (lambda: SETS & CandidateSet.from_labels([0] * 4, num_classes=3), ValueError, r"rows \[1, 3\]"),
    ],
)
def test_bad_input_is_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_save_and_load(tmp_path):
    sets = CandidateSet(MASK, ["007", "écureuil", "=1+1"])
    sets.save(tmp_path / "sets")
    assert CandidateSet.load(tmp_path / "sets") == sets


def test_a_failed_save_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def disk_full(file, **arrays):
        file.write(b"PK")
        raise OSError("no space left")

    SETS.save(tmp_path / "sets.npz")
    monkeypatch.setattr(np, "savez", disk_full)
    with pytest.raises(OSError, match="no space"):
        SETS.take([0]).save(tmp_path / "sets.npz")
    assert [CandidateSet.load(path) for path in tmp_path.iterdir()] == [SETS]


def test_a_damaged_file_is_refused_or_read_right(tmp_path):
    path = tmp_path / "sets.npz"
    SETS.save(path)
    whole, refusals = path.read_bytes(), []
    for place in range(len(whole)):
        for content in (whole[:place], whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :]):
            path.write_bytes(content)
            try:
                assert CandidateSet.load(path) == SETS
            except ValueError as error:
                refusals.append(str(error))
    assert len(refusals) > len(whole)
    assert all("sets.npz is damaged" in message for message in refusals)


def test_scikit_learn_splits_a_set_into_sets_with_the_same_classes():
    from sklearn.model_selection import train_test_split
    from sklearn.utils import _safe_indexing

    candidates = CandidateSet.from_lists([["low"], ["low", "high"], ["high"], ["medium"]] * 2)
    train_rows, test_rows, train, test = train_test_split(np.arange(8), candidates, random_state=0)
    assert (train, test) == (candidates.take(train_rows), candidates.take(test_rows))
    assert (train.classes, train.ndim) == (("high", "low", "medium"), 2)
    for rows in (np.arange(8) < 3, slice(3), [0, 1, 2]):
        assert _safe_indexing(candidates, rows) == candidates.take([0, 1, 2])


def test_groups_may_hold_groups_but_not_in_a_circle():
    nested = CandidateSet.from_groups(["animal", "pet"], {"animal": ["pet", "fox"], "pet": ["cat", "dog"]})
    assert nested.to_lists() == [["cat", "dog", "fox"], ["cat", "dog"]]
    assert CandidateSet.from_groups(["car"], {"car": ["car", "van"]}).to_lists() == [["car", "van"]]
    with pytest.raises(ValueError, match="circle: 'a' has 'b' has 'a'"):
        CandidateSet.from_groups(["a"], {"a": ["b", "x"], "b": ["a"]})


def test_a_set_is_equal_only_to_a_set_and_is_indexed_only_by_rows():
    sets = CandidateSet.from_lists([["a", "b"], ["c"]])
    assert [sets == other for other in (sets.take([0, 1]), 1, sets.to_numpy())] == [True, False, False]
    with pytest.raises(TypeError, match="to_numpy"):
        sets[:, 0]
