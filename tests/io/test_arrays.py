"""``.mat`` and ``.npz`` files."""

import json
import struct
import zlib

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from pllkit import CandidateSet
from pllkit.io import read
from tests.io.support import counts

MASK = np.array([[1, 1, 0], [0, 0, 1], [1, 1, 1], [0, 1, 0], [1, 0, 1]], float)
TRUTH = np.array([0, 2, 1, 1, 2])
ONE_HOT = np.eye(3)[TRUTH]
X = np.arange(10.0).reshape(5, 2) / 3
SPARSE = scipy.sparse.csc_matrix


def cells(items):
    array = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        array[row, 0] = item
    return array


def save_73(path, variables):
    """Lay the file out as MATLAB does: transposed, with sparse matrices and structs as groups."""

    def put(group, name, value):
        if isinstance(value, dict):
            inner = group.create_group(name)
            for field, item in value.items():
                put(inner, field, item)
        elif scipy.sparse.issparse(value):
            put(group, name, {"data": value.data, "ir": value.indices.astype("u8"), "jc": value.indptr.astype("u8")})
            group[name].attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
        elif isinstance(value, str):
            group[name] = np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None]
            group[name].attrs["MATLAB_class"] = np.bytes_("char")
        elif value.dtype == object:
            store = group.file.require_group("#refs#")
            for row, item in enumerate(value.ravel()):
                put(store, f"{name}{row}", item)
            group[name] = np.array([[store[f"{name}{row}"].ref for row in range(value.size)]], h5py.ref_dtype)
        else:
            group[name] = value.T

    with h5py.File(path, "w", userblock_size=512) as root:
        for name, value in variables.items():
            put(root, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


LAYOUTS = {
    "usual": {"data": X, "partial_target": SPARSE(MASK.T), "target": SPARSE(ONE_HOT.T)},
    "rows first": {"X": X, "Y_P": MASK.astype(np.uint8), "Y": ONE_HOT},
    "all transposed": {"data": X.T, "partial_target": MASK.T, "target": ONE_HOT.T},
    "signs": {"data": SPARSE(X), "partial_target": 2 * MASK.T - 1, "target": 2 * ONE_HOT.T - 1},
    "struct": {"lost": {"data": X, "partial_target": MASK.T, "target": ONE_HOT.T, "tr_idx": MASK[:, :2]}},
    "labels from 1": {"features": X, "p_labels": MASK, "labels": TRUTH[:, None] + 1.0},
    "labels from 0": {"features": X, "p_labels": MASK, "labels": TRUTH[None]},
    "cells of ids": {"data": X, "candidates": cells([np.flatnonzero(row)[None] + 1.0 for row in MASK]), "y": TRUTH + 1},
    "ids padded with 0": {
        "x": X,
        "candidates": np.array([[1, 2, 0], [3, 0, 0], [1, 2, 3], [2, 0, 0], [1, 3, 0]]),
        "y": TRUTH + 1,
    },
}
SAVERS = {
    "5": scipy.io.savemat,
    "7": lambda path, variables: scipy.io.savemat(path, variables, do_compression=True),
    "7.3": save_73,
}


@pytest.mark.parametrize("version", SAVERS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_reads_alike(tmp_path, layout, version):
    SAVERS[version](tmp_path / "a.mat", LAYOUTS[layout])
    data = read(tmp_path / "a.mat")
    assert data.candidates == CandidateSet(MASK)
    np.testing.assert_array_equal(data.features, X)
    np.testing.assert_array_equal(data.truth, TRUTH)


@pytest.mark.parametrize("version", SAVERS)
def test_a_test_part_and_class_names(tmp_path, version):
    train = {"train_data": X, "train_p_target": MASK.T, "class_names": cells(["cat", "dog", "fox"])}
    SAVERS[version](tmp_path / "a.mat", {**train, "test_data": X[:4], "test_target": SPARSE(ONE_HOT[:4].T)})
    data = read(tmp_path / "a.mat")
    assert (data.candidates.classes, data.truth) == (("cat", "dog", "fox"), None)
    np.testing.assert_array_equal(data.test_features, X[:4])
    np.testing.assert_array_equal(data.test_truth, TRUTH[:4])


@pytest.mark.parametrize("version", SAVERS)
def test_a_truncated_file_is_refused(tmp_path, version):
    SAVERS[version](tmp_path / "a.mat", LAYOUTS["usual"])
    whole = (tmp_path / "a.mat").read_bytes()
    for size in (10, 100, 140, len(whole) // 2, len(whole) - 9):
        (tmp_path / "a.mat").write_bytes(whole[:size])
        with pytest.raises(ValueError, match=r"a\.mat.*truncated"):
            read(tmp_path / "a.mat")


def test_an_array_that_lacks_a_part_is_refused_before_scipy_crashes_on_it(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", LAYOUTS["rows first"])
    raw = bytearray((tmp_path / "a.mat").read_bytes())
    raw[145] |= 8  # the first array now claims an imaginary part
    (tmp_path / "a.mat").write_bytes(raw)
    with pytest.raises(ValueError, match="damaged"):
        read(tmp_path / "a.mat")


def test_mat_limits(tmp_path):
    scipy.io.savemat(tmp_path / "a.mat", {})
    packed = zlib.compress(struct.pack("II", 14, 1 << 30))
    (tmp_path / "a.mat").write_bytes((tmp_path / "a.mat").read_bytes() + struct.pack("II", 15, len(packed)) + packed)
    with h5py.File(tmp_path / "b.mat", "w") as root:
        root.create_dataset("data", (10**6, 10**6), float, chunks=(10, 10))
    for name in ("a.mat", "b.mat"):
        with pytest.raises(ValueError, match="unpacks to more"):
            read(tmp_path / name)


@pytest.fixture
def load(tmp_path):
    def load(arrays, **arguments):
        np.savez(tmp_path / "a.npz", **arrays)
        return read(tmp_path / "a.npz", **arguments)

    return load


@pytest.mark.parametrize(
    "candidates",
    [
        MASK > 0,
        MASK.T,
        [[0, 1, -1], [2, -1, -1], [0, 1, 2], [1, -1, -1], [2, 0, -1]],
        ["a;b", "c", "a;b;c", "b", "a;c"],
    ],
    ids=["mask", "transposed", "padded", "text"],
)
def test_npz_candidates(load, candidates):
    data = load({"x": X.astype(np.float32), "candidates": candidates, "y": TRUTH})
    np.testing.assert_array_equal(data.candidates.to_numpy(), MASK)
    np.testing.assert_array_equal(data.truth, TRUTH)
    assert data.features.dtype == np.float32


def test_npz_votes_by_annotator_or_by_class(load):
    expected = [[2, 0, 0], [0, 1, 1], [0, 0, 1]]
    data = load({"votes": [[0, 0], [1, 2], [-1, 2]], "classes": ["a", "b", "c"], "y": ["a", "c", "b"]})
    assert (counts(data), data.truth.tolist()) == (expected, [0, 2, 1])
    assert counts(load({"vote_counts": expected}, class_axis=1)) == expected
    with pytest.raises(ValueError, match="keys='classes'"):
        load({"votes": expected})
    assert counts(load({"votes": expected}, keys="classes")) == expected


def test_more_classes_than_rows(load):
    assert load({"x": X[:3], "candidates": MASK.T}).candidates.shape == (3, 5)


def test_a_square_matrix_needs_its_axis(load):
    with pytest.raises(ValueError, match="class_axis"):
        load({"candidates": MASK[:3]})
    assert load({"candidates": MASK[:3]}, class_axis=0).candidates == CandidateSet(MASK[:3].T)


def test_keys_can_be_named(load):
    arrays = {"a": MASK, "b": MASK[::-1], "f": X, "g": 2 * X}
    with pytest.raises(ValueError, match=r"candidates= with one of .*'a .*'b "):
        load(arrays)
    data = load(arrays, candidates="B", features="g", ignore="a")
    assert data.candidates == CandidateSet(MASK[::-1])
    np.testing.assert_array_equal(data.features, 2 * X)


def test_a_saved_candidate_set_and_a_sparse_matrix_are_read(tmp_path):
    saved = CandidateSet(MASK, classes=["a", "b", "c"])
    saved.save(tmp_path / "a.npz")
    assert read(tmp_path / "a.npz").candidates == saved
    scipy.sparse.save_npz(tmp_path / "b.npz", SPARSE(MASK))
    assert read(tmp_path / "b.npz").candidates == CandidateSet(MASK)


def changed(row, value):
    mask = MASK.copy()
    mask[row] = value
    return mask


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"candidates": cells([[0], [1, 2]])}, "'candidates' holds pickled"),
        ({"candidates": changed(3, 0)}, "row 4 of 'candidates' has no candidate.*on_empty"),
        ({"candidates": changed(3, 0.5)}, "row 4 of 'candidates' holds 0.5"),
        ({"candidates": changed(3, [0, 2, 1])}, "other numbers than 0 and 1, such as 2"),
        ({"candidates": changed(3, [0, np.nan, 1])}, "other numbers than 0 and 1"),
        ({"candidates": MASK, "x": X[:4]}, r"'x' has shape \[4, 2\].*5 rows"),
        ({"candidates": MASK, "y": TRUTH[:4]}, "'y' has shape.*truth="),
        ({"candidates": MASK, "y": 4 * TRUTH}, "row 2 of 'y'"),
        ({"candidates": MASK, "y": MASK}, "more than one true label"),
        ({"x": X}, "candidates="),
        ({}, "candidates="),
    ],
)
def test_faults_are_named(load, arrays, message):
    with pytest.raises(ValueError, match=message):
        load(arrays)


def test_the_published_layouts_need_no_arguments(data_folder):
    for name, case in json.loads((data_folder / "layouts" / "expected.json").read_text()).items():
        data = read(data_folder / "layouts" / name)
        assert data.features.shape == (case["rows"], case["features"])
        assert data.candidates.shape == (case["rows"], case["classes"])
        assert data.candidates.sizes.sum() == case["total_candidates"]
        assert (None if data.truth is None else data.candidates.contains(data.truth).sum()) == case[
            "rows_with_true_label"
        ]
        assert (None if data.test_truth is None else len(data.test_truth)) == case["test_rows"]


@pytest.mark.parametrize("name", ["music", "leaves", "cifar10n_votes"])
def test_crowd_votes_need_no_arguments(data_folder, name):
    data, stored = read(data_folder / "crowd" / f"{name}.npz"), np.load(data_folder / "crowd" / f"{name}.npz")
    assert counts(data) == (stored["votes"][..., None] == np.arange(data.candidates.num_classes)).sum(1).tolist()
    np.testing.assert_array_equal(data.truth, stored["y"])


@pytest.mark.parametrize("version", ["5", "7"])
def test_a_mat_file_may_have_its_own_header_text(tmp_path, version):
    SAVERS[version](tmp_path / "a.mat", LAYOUTS["usual"])
    (tmp_path / "a.mat").write_bytes(b"Written by our camera".ljust(116) + (tmp_path / "a.mat").read_bytes()[116:])
    assert read(tmp_path / "a.mat").candidates == CandidateSet(MASK)
