import numpy as np
import pandas as pd
import pytest

from pllkit.evaluation import resolve


def test_rows_keep_their_order_and_a_wrong_set_is_flagged(capsys):
    names = np.array(["cat", "dog", "fox"])
    labels = np.arange(60) % 3
    noise = np.random.default_rng(0).normal(size=(60, 3))
    features = pd.DataFrame(8 * np.eye(3)[labels] + noise, index=[f"id{row}" for row in range(60, 0, -1)])
    rows = [[names[label], names[label - 1]][: 1 + row % 2] for row, label in enumerate(labels)]
    rows[0] = ["dog"]

    result = resolve(features, rows, progress=True)
    frame = result.to_frame()

    assert frame.index.equals(features.index)
    assert frame["label"].tolist() == names[labels].tolist()
    assert frame["runner_up"].iloc[0] == "dog"
    assert np.flatnonzero(frame["missing_probability"] > 0.5).tolist() == [0]
    assert result.missing_prob[0] == pytest.approx(1 - result.label_probs[0, 1])
    assert result.missing_rate == pytest.approx(1 / 60, abs=0.01)
    printed = capsys.readouterr()
    assert "fitting" in printed.err
    assert not printed.out


def test_features_are_needed():
    with pytest.raises(ValueError, match="features is None"):
        resolve(None, [["a"], ["b"]])
