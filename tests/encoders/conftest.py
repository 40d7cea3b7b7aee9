import pytest

from pllkit.encoders._pretrained import Pretrained


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PLLKIT_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "model"


@pytest.fixture
def embedded(monkeypatch):
    """The items that reach a network."""
    seen, embed = [], Pretrained._embed

    def spy(self, items, batch, place):
        seen.extend(items[row] for row in batch)
        return embed(self, items, batch, place)

    monkeypatch.setattr(Pretrained, "_embed", spy)
    return seen
