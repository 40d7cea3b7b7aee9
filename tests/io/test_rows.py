"""Files without labels, for a saved model."""

import numpy as np
import pandas as pd
import pytest

from pllkit.io import read, read_rows, write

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


@pytest.mark.parametrize("name", SAVE)
def test_columns_are_matched_by_name(tmp_path, name):
    SAVE[name](tmp_path / name)
    rows, _ = read_rows(tmp_path / name, ["A", "b"], text="note")
    np.testing.assert_array_equal(rows.features, FRAME[["a", "b"]])
    assert rows.texts == FRAME["note"].tolist()
    assert rows.place(21) in ("line 44", "line 22", "record 22", "row 22", "row 23 of sheet 'Sheet1'")


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
def test_the_rows_are_written_back(tmp_path, suffix):
    SAVE["a.csv"](tmp_path / "in.csv")
    rows, _ = read_rows(tmp_path / "in.csv", ["b"])
    write(tmp_path / f"out{suffix}", rows, {"labels": np.where(rows.features[:, 0] < 5, "low", "high")})
    back = read(tmp_path / f"out{suffix}", features=["a", "b"], text="code")
    np.testing.assert_array_equal(back.features, FRAME[["a", "b"]])
    assert back.texts == FRAME["code"].tolist()
    assert back.candidates.to_lists() == [["low"]] * 20 + [["high"]] * 40


def test_all_absent_features_are_named(tmp_path):
    SAVE["a.csv"](tmp_path / "in.csv")
    with pytest.raises(ValueError, match=r"in.csv: it lacks the columns \['c', 'd'\]"):
        read_rows(tmp_path / "in.csv", ["c", "a", "d"])


def test_parts_of_columns_have_the_names_that_read_gives(tmp_path):
    frame = pd.DataFrame({"e": [[1.0, 2.0], None], "box": [{"w": 3}, {"w": 4}], "labels": ["a", "b"]})
    frame[["box", "e"]].to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    data = read(frame, features=["e", "box.w"])
    np.testing.assert_array_equal(read_rows(tmp_path / "a.jsonl", data.feature_names)[0].features, data.features)


def test_arrays_go_by_position(tmp_path):
    values = np.arange(6.0).reshape(3, 2)
    np.savez(tmp_path / "a.npz", x=values)
    pd.DataFrame({"id": [1, 2, 3], "p": values[:, 0], "q": values[:, 1]}).to_csv(tmp_path / "a.csv", index=False)
    for name, features in (("a.npz", ["p", "q"]), ("a.npz", 2), ("a.csv", 2)):
        np.testing.assert_array_equal(read_rows(tmp_path / name, features)[0].features, values)
        with pytest.raises(ValueError, match=r"5 (features|are needed)"):
            read_rows(tmp_path / name, 5)
