"""Models by name: from a mock hub, and the two defaults from the real one where they can be had."""

import shutil

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.utils import filter_repo_objects
from PIL import Image
from sklearn.datasets import load_sample_images

from pllkit.encoders import ImageEncoder, TextEncoder, _from_state, propose
from tests.encoders.tiny import text_model, write_json

FIRST, SECOND = "1" * 40, "2" * 40


class Hub:
    """Serves ``some/model`` into the layout of the client's own cache."""

    def __init__(self, root):
        self.root, self.local = root, root / "local/models--some--model"
        self.main, self.online, self.calls = FIRST, True, []
        self.failure = ConnectionError("no network")
        text_model(root / FIRST)
        for name in ("modeling.py", "pytorch_model.bin"):
            (root / FIRST / name).touch()

    def snapshot_download(self, name, *, revision, allow_patterns):
        self.calls.append("snapshot")
        if not self.online:
            raise self.failure
        snapshot = self.local / "snapshots" / (revision or self.main)
        snapshot.mkdir(parents=True, exist_ok=True)
        if revision is None:
            (self.local / "refs").mkdir(exist_ok=True)
            (self.local / "refs/main").write_text(self.main)
        files = [file.name for file in (self.root / snapshot.name).iterdir()]
        for file in filter_repo_objects(files, allow_patterns=allow_patterns):
            self.calls.append(file)
            shutil.copy(self.root / snapshot.name / file, snapshot)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "local"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", hub.snapshot_download)
    return hub


def test_only_data_is_downloaded_and_a_second_run_asks_nothing(hub):
    first = TextEncoder("some/model").encode(["a"])
    assert "model.safetensors" in hub.calls
    assert not {"modeling.py", "pytorch_model.bin"} & set(hub.calls)
    hub.calls.clear()
    assert (TextEncoder("some/model").encode(["a"]) == first).all()
    assert hub.calls == []


@pytest.mark.parametrize("failure", [ConnectionError("no network"), TimeoutError("")])
def test_a_downloaded_model_embeds_new_texts_offline(hub, failure):
    TextEncoder("some/model").encode(["a"])
    hub.failure = failure
    hub.online = False
    assert (TextEncoder("some/model").encode(["b"]) == TextEncoder(hub.root / FIRST, cache=False).encode(["b"])).all()


def test_a_new_revision_has_its_own_vectors_and_a_saved_encoder_keeps_the_old(hub):
    encoder = TextEncoder("some/model")
    old = encoder.encode(["a"])
    text_model(hub.root / SECOND, seed=1)
    hub.main = SECOND
    shutil.rmtree(hub.local)
    assert abs(TextEncoder("some/model").encode(["a"]) - old).max() > 0.01
    assert (_from_state(*encoder._state()).encode(["a"]) == old).all()


def test_a_saved_encoder_ignores_settings_that_arrive_later(hub):
    """As when ``AutoModel`` had left only a part of the files, and the first run was offline."""
    hub.snapshot_download("some/model", revision=None, allow_patterns=None)
    hub.online, encoder = False, TextEncoder("some/model", cache=False)
    first = encoder.encode(["a b c"])
    write_json(hub.root / FIRST / "modules.json", [{"name": "0", "type": "Unknown", "path": ""}])
    hub.online = True
    np.testing.assert_allclose(_from_state(*encoder._state()).encode(["a b c"]), first, atol=1e-6)
    assert "modules.json" in hub.calls


def test_pickled_weights_are_refused_and_never_downloaded(hub):
    (hub.root / FIRST / "model.safetensors").unlink()
    with pytest.raises(OSError, match="pickled weights are never loaded"):
        TextEncoder("some/model").encode(["a"])
    assert "pytorch_model.bin" not in hub.calls


def test_offline_and_with_a_wrong_name_it_says_what_to_do(monkeypatch, tmp_path):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    with pytest.raises(OSError, match=r"could not be downloaded .*a folder that holds a model, or encoder='tfidf'"):
        TextEncoder().encode(["a"])
    with pytest.raises(OSError, match="neither a folder nor a model"):
        TextEncoder("no/such/folder").encode(["a"])


def or_skip(work):
    try:
        return work()
    except FileNotFoundError as error:
        pytest.skip(str(error))


def test_the_default_text_model_knows_what_words_mean():
    texts = ["I was charged twice this month", "I forgot my password", "The parcel never came"]
    proposed = or_skip(lambda: propose(texts, ["delivery", "log-in", "billing"], top=1))
    assert proposed.candidates.to_lists() == [["billing"], ["log-in"], ["delivery"]]


def test_the_default_image_model_knows_a_mirrored_photograph(tmp_path):
    temple, flower = sorted(load_sample_images().filenames)
    with Image.open(temple) as image:
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(tmp_path / "mirrored.png")
    vectors = or_skip(lambda: ImageEncoder().encode([temple, tmp_path / "mirrored.png", flower]))
    assert vectors.shape == (3, 384)
    np.testing.assert_allclose(vectors @ vectors[0], [1, 1, 0], atol=0.2)
