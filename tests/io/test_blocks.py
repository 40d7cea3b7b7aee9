"""Files without labels, read and written a block at a time."""

import numpy as np
import pandas as pd
import pytest

from pllkit.io import read
from pllkit.io._blocks import read_blocks, write_blocks

SIZE = 60
FRAME = pd.DataFrame(
    {
        "b": np.arange(SIZE) / 4,
        "note": [f"two\nlines, {row}" if row < 50 else "café" for row in range(SIZE)],
        "a": [None if 20 <= row < 40 else row for row in range(SIZE)],
        "code": [str(row) if row < 40 else f"x{row}" for row in range(SIZE)],
    }
)
SAVE = {
    "a.csv": lambda path: FRAME.to_csv(path, index=False),
    "european.csv": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
    "a.tsv": lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    "a.csv.gz": lambda path: FRAME.to_csv(path, index=False),
    "a.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "a.json": lambda path: FRAME.to_json(path, orient="records"),
    "a.parquet": FRAME.to_parquet,
    "a.xlsx": lambda path: FRAME.to_excel(path, index=False),
}


@pytest.fixture(autouse=True, params=[300, 1 << 21], ids=["streamed", "whole"])
def _sample_size(request, monkeypatch):
    monkeypatch.setattr("pllkit.io.formats._text._SAMPLE_BYTES", request.param)


@pytest.mark.parametrize("name", SAVE)
def test_columns_are_matched_by_name(tmp_path, name):
    SAVE[name](tmp_path / name)
    blocks = list(read_blocks(tmp_path / name, features=["A", "b"], text="note", block_rows=20))
    assert list(map(len, blocks)) == [20, 20, 20]
    np.testing.assert_array_equal(np.concatenate([block.features for block in blocks]), FRAME[["a", "b"]])
    assert [text for block in blocks for text in block.texts] == FRAME["note"].tolist()
    assert blocks[1].place(1) in ("line 44", "line 22", "record 22", "row 22", "row 23 of sheet 'Sheet1'")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_blocks_are_written_as_one_table(tmp_path, suffix):
    SAVE["a.csv"](tmp_path / "in.csv")
    blocks = read_blocks(tmp_path / "in.csv", features=["b"], block_rows=20)
    pairs = ((block, {"labels": np.where(block.features[:, 0] < 5, "low", "high")}) for block in blocks)
    assert write_blocks(tmp_path / f"out{suffix}", pairs) == SIZE
    back = read(tmp_path / f"out{suffix}", features=["a", "b"], text="code")
    np.testing.assert_array_equal(back.features, FRAME[["a", "b"]])
    assert back.texts == FRAME["code"].tolist()
    assert back.candidates.to_lists() == [["low"]] * 20 + [["high"]] * 40


def test_all_absent_columns_are_named(tmp_path):
    SAVE["a.csv"](tmp_path / "in.csv")
    with pytest.raises(ValueError, match=r"in.csv: it lacks the columns \['body', 'c', 'd'\]"):
        next(read_blocks(tmp_path / "in.csv", features=["c", "a", "d"], text="body"))


def test_a_late_fault_leaves_the_old_output(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n" + "1,2\n" * 100 + "1,oops\n")
    (tmp_path / "out.csv").write_text("old")

    def pairs():
        return (
            (block, {"n": range(len(block))})
            for block in read_blocks(tmp_path / "in.csv", features=["b"], block_rows=20)
        )

    with pytest.raises(ValueError, match="'oops' on line 102"):
        write_blocks(tmp_path / "out.csv", pairs())
    with pytest.raises(ValueError, match="is the input"):
        write_blocks(tmp_path / "in.csv", ((block, {}) for block in read_blocks(tmp_path / "in.csv")))
    assert (tmp_path / "out.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", "out.csv"]


def test_parts_of_columns_have_the_names_that_read_gives(tmp_path):
    frame = pd.DataFrame({"e": [[1.0, 2.0], None], "box": [{"w": 3}, {"w": 4}], "labels": ["a", "b"]})
    frame[["box", "e"]].to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    data = read(frame)
    blocks = read_blocks(tmp_path / "a.jsonl", features=data.feature_names, block_rows=1)
    np.testing.assert_array_equal(np.concatenate([block.features for block in blocks]), data.features)


def test_arrays_go_by_position(tmp_path):
    values = np.arange(6.0).reshape(3, 2)
    np.savez(tmp_path / "a.npz", x=values)
    pd.DataFrame({"id": [1, 2, 3], "p": values[:, 0], "q": values[:, 1]}).to_csv(tmp_path / "a.csv", index=False)
    for name, features in (("a.npz", ["p", "q"]), ("a.npz", 2), ("a.csv", 2)):
        np.testing.assert_array_equal(next(read_blocks(tmp_path / name, features=features)).features, values)
        with pytest.raises(ValueError, match=r"5 (features|are needed)"):
            next(read_blocks(tmp_path / name, features=5))
