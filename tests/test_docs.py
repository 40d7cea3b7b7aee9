"""Every Python snippet of the README and the manual runs as pasted: each page's blocks, in order."""

import importlib
import re

import pytest

from tests.support import ROOT

PAGES = {
    path.name: blocks
    for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", path.read_text(encoding="utf-8"), re.S | re.M))
}


def run(page):
    names = {"__name__": "__main__"}
    for block in PAGES[page]:
        exec(compile(block, page, "exec"), names)
    return names


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", sorted(PAGES.keys() - {"README.md"}))
@pytest.mark.filterwarnings("error::UserWarning:pllkit")
def test_the_page_runs(page):
    run(page)


def test_the_readmes_loop_learns_and_cleans_the_labels():
    names = run("README.md")
    assert names["accuracy"] > 0.95
    assert (names["updater"].label_probs.argmax(1) == names["y"].numpy()).mean() > 0.95


@pytest.mark.parametrize(
    "name", ["corruption", "encoders", "evaluation", "functional", "io", "methods", "metrics", "nn", "updaters"]
)
def test_an_api_page_opens_with_a_table_of_all_its_names(name):
    table = (ROOT / "docs" / "api" / f"{name}.md").read_text(encoding="utf-8").split("```")[0]
    listed = re.findall(rf"`~pllkit\.{name}\.(\w+)`", table)
    assert sorted(listed) == sorted(importlib.import_module(f"pllkit.{name}").__all__)
