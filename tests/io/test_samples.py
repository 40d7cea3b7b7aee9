"""The sample files beside ``PLLKIT_DATA``: right with their arguments, and right or refused without."""

import json

import pytest

from pllkit.io import read, write
from tests.io.support import counts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
RESULTS = {"label": "a", "probability": 0.5, "runner_up": "b", "missing_probability": 0.25}


@pytest.fixture(params=["exports", "raw", "raw/ambiguous"])
def samples(request, data_folder):
    if not (folder := data_folder.parent / request.param).is_dir():
        pytest.skip(f"there is no folder {request.param} beside PLLKIT_DATA")
    return {folder / name: case for name, case in json.loads((folder / "expected.json").read_text()).items()}


def lists(data):
    return [sorted(map(str, row)) for row in data.candidates.to_lists()]


def attempt(path, **arguments):
    try:
        return read(path, **arguments)
    except ValueError as error:
        return str(error)


def test_with_their_arguments_they_are_read_and_survive_writing(samples, tmp_path):
    for path, case in samples.items():
        data = attempt(path, **case["arguments"])
        if isinstance(data, str):
            assert case.get("or_error_mentions", [data + "!"])[0] in data
            continue
        assert set(data.feature_names or ()) <= set(case.get("feature_names", ())), path.name
        assert data.annotations is not None or list(data.feature_names or ()) == case.get("feature_names", [])
        forms = [data]
        for name in ("a.csv", "a.xlsx"):
            write(tmp_path / name, data, {name: [value] * len(data.candidates) for name, value in RESULTS.items()})
            forms.append(read(tmp_path / name, **case["arguments"]))
        for found in forms:
            assert lists(found) == case["candidates"], path.name
            assert "votes" not in case or counts(found) == case["votes"], path.name
            if "first" in case:
                entries = found.annotations._entries
                first = [found.candidates.classes[label] for label in entries.labels[entries.sources == 0]]
                assert first == case["first"], path.name


def test_with_fewer_arguments_none_is_misread_in_silence(samples):
    for path, case in samples.items():
        alone = {name: value for name, value in case["arguments"].items() if name == "candidates"}
        # Nothing in a file shows that one of its names is the parent of others.
        for arguments in ({},) if "parents" in case["arguments"] else ({}, alone):
            data = attempt(path, **arguments)
            if isinstance(data, str):
                assert "=" in data or "save it" in data or "header" in data, data
            else:
                assert lists(data) == case["candidates"], (path.name, arguments)
                assert "votes" not in case or counts(data) == case["votes"], path.name
