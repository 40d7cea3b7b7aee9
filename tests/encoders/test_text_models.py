"""Pretrained models of texts: their vectors, their cache and their saved form."""

import json
import pickle
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from pllkit.encoders import TextEncoder, _from_state, _networks, _pretrained
from pllkit.encoders._cache import Cache
from tests.encoders.tiny import text_model, token_states, write_json
from tests.support import python

TEXTS = ["a b c", "", "z y x w v u t", "a b c", "q"]


@pytest.fixture
def model(folder):
    return text_model(folder)


def unit(rows):
    return np.array([row / np.linalg.norm(row) for row in rows])


def modules(folder, *kinds):
    paths = {"Transformer": ""} | {kind: f"{number}_{kind}" for number, kind in enumerate(kinds, 1)}
    listed = [{"name": kind, "type": f"sentence_transformers.models.{kind}", "path": paths[kind]} for kind in paths]
    write_json(folder / "modules.json", listed)
    pooling(folder)


def pooling(folder, **settings):
    write_json(folder / "1_Pooling/config.json", {"word_embedding_dimension": 16, **settings})


def configure(folder, **settings):
    write_json(folder / "config.json", {**json.loads((folder / "config.json").read_text()), **settings})


def test_a_vector_is_the_mean_of_the_texts_own_tokens(folder, model, device, capfd):
    capfd.readouterr()
    encoder = TextEncoder(folder, device=device)
    vectors = encoder.encode(TEXTS)
    assert vectors.dtype == np.float32
    np.testing.assert_allclose(vectors, unit(token_states(model, text).mean(0) for text in TEXTS), atol=1e-4)
    assert encoder._model._network.model.device.type == device
    assert capfd.readouterr() == ("", "")


def test_a_gpu_is_used_where_there_is_one(folder, model, device):
    encoder = TextEncoder(folder)
    encoder.encode(["a"])
    has_gpu = torch.cuda.is_available() or torch.backends.mps.is_available()
    assert (encoder._model._network.model.device.type != "cpu") == has_gpu


@pytest.mark.parametrize(
    ("config", "pool"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda s: s[0]),
        ({"pooling_mode": "lasttoken"}, lambda s: s[-1]),
        ({"pooling_mode_weightedmean_tokens": True}, lambda s: np.arange(1, len(s) + 1) @ s),
        (
            {"pooling_mode_mean_sqrt_len_tokens": True, "pooling_mode_max_tokens": True},
            lambda s: np.r_[s.max(0), s.sum(0) / len(s) ** 0.5],
        ),
    ],
)
def test_it_pools_as_the_model_says(folder, model, config, pool, device):
    modules(folder, "Pooling", "Normalize")
    pooling(folder, **config)
    expected = unit(pool(token_states(model, text)) for text in TEXTS)
    np.testing.assert_allclose(TextEncoder(folder, device=device).encode(TEXTS), expected, atol=1e-4)


def test_it_truncates_lowers_and_projects_as_the_model_says(folder, model, device):
    modules(folder, "Pooling", "Dense")
    write_json(folder / "sentence_bert_config.json", {"max_seq_length": 3, "do_lower_case": True})
    write_json(folder / "2_Dense/config.json", {"in_features": 16, "out_features": 4, "bias": False})
    weight = torch.randn(4, 16) / 4
    save_file({"linear.weight": weight}, folder / "2_Dense/model.safetensors")
    expected = unit([np.tanh(weight.numpy() @ token_states(model, "a b").mean(0))])
    np.testing.assert_allclose(TextEncoder(folder, device=device).encode(["A B C D"]), expected, atol=1e-4)


def test_the_librarys_settings_count_but_not_for_an_encoder_of_version_1(folder, model):
    modules(folder, "Pooling", "Normalize", "Dense")
    write_json(folder / "config_sentence_transformers.json", {"truncate_dim": 8})
    write_json(
        folder / "3_Dense/config.json", {"in_features": 16, "out_features": 16, "bias": False, "use_residual": True}
    )
    save_file({"linear.weight": (weight := torch.randn(16, 16))}, folder / "3_Dense/model.safetensors")
    (pooled,), encoder = unit([mean := token_states(model, "a b").mean(0)]), TextEncoder(folder)
    expected = unit([(np.tanh(weight.numpy() @ pooled) + pooled)[:8]])
    np.testing.assert_allclose(encoder.encode(["a b"]), expected, atol=1e-4)
    old = {key: encoder._state()[0][key] for key in ("kind", "name", "revision", "weights", "vocabulary")}
    before = unit([np.tanh(weight.numpy() @ mean)])
    np.testing.assert_allclose(_from_state(old | {"version": 1}, {}).encode(["a b"]), before, atol=1e-4)


def test_a_callers_autocast_changes_no_vector(folder, model):
    with torch.autocast("cpu", torch.bfloat16):
        inside = TextEncoder(folder, cache=False).encode(TEXTS)
    np.testing.assert_array_equal(inside, TextEncoder(folder).encode(TEXTS))


@pytest.mark.parametrize(("kind", "room"), [("Bert", 23), ("Roberta", 22)])
def test_a_long_text_is_cut_to_the_models_positions(folder, kind, room):
    expected = unit([token_states(text_model(folder, kind=kind), "a " * room).mean(0)])
    np.testing.assert_allclose(TextEncoder(folder).encode(["a " * 40_000]), expected, atol=1e-4)


def test_the_encoder_half_of_a_model_is_enough(folder, model):
    config = transformers.T5Config(vocab_size=29, d_model=16, d_kv=8, d_ff=16, num_layers=1, num_heads=2)
    half = transformers.T5EncoderModel(config).eval()
    half.save_pretrained(folder)
    expected = unit(token_states(half, text).mean(0) for text in TEXTS)
    np.testing.assert_allclose(TextEncoder(folder).encode(TEXTS), expected, atol=1e-4)


def test_missing_values_are_blank_and_other_things_are_refused(folder, model):
    encoder = TextEncoder(folder)
    vectors = encoder.encode([None, float("nan"), " ", "", "\ud83d"])
    assert (vectors[:4] == vectors[0]).all()
    assert encoder.encode([]).shape == (0, 0)
    with pytest.raises(TypeError, match="line 3 holds 7"):
        encoder.encode(["a", 7], place=lambda row: f"line {row + 2}")
    with pytest.raises(TypeError, match="one entry a row, got str"):
        encoder.encode("a b")
    with pytest.raises(ValueError, match="device must be"):
        TextEncoder(folder, device="cuda:99")


def test_progress_goes_to_stderr(folder, model, capsys):
    capsys.readouterr()
    TextEncoder(folder).encode(TEXTS, progress=True)
    out, err = capsys.readouterr()
    assert (out, "Embedding" in err, "0/4" in err) == ("", True, True)


def test_each_text_is_embedded_once_and_the_model_is_loaded_once(folder, model, embedded, monkeypatch):
    first = TextEncoder(folder).encode(TEXTS)
    loads, load = [], _networks._load
    monkeypatch.setattr(_networks, "_load", lambda path, **rest: loads.append(path) or load(path, **rest))
    encoder = TextEncoder(folder)
    assert (encoder.encode(TEXTS[::-1]) == first[::-1]).all()
    assert not loads
    encoder.encode(["a b c", "m"])
    encoder.encode(["n"])
    assert (sorted(embedded), len(loads)) == (sorted({*TEXTS, "m", "n"}), 1)


def test_a_second_run_imports_no_framework(folder, model):
    vectors = TextEncoder(folder).encode(TEXTS)
    program = f"""
import sys, pllkit
print(pllkit.encoders.TextEncoder({str(folder)!r}).encode({TEXTS}).tolist())
print({{"torch", "transformers"}} & set(sys.modules))
sys.modules["transformers"] = None
try:
    pllkit.encoders.TextEncoder({str(folder)!r}).encode(["new"])
except ImportError as error:
    print(error)
"""
    printed = python("-c", program).splitlines()
    assert printed[:2] == [str(vectors.tolist()), "set()"]
    assert 'pip install ".[encoders]"' in printed[2]


def test_a_changed_folder_gives_no_stale_vectors(folder, model):
    first = TextEncoder(folder).encode(["a b c"])
    configure(folder, layer_norm_eps=10.0)
    second = TextEncoder(folder).encode(["a b c"])
    text_model(folder, seed=1)
    assert abs(first - second).max() > 0.01
    assert abs(second - TextEncoder(folder).encode(["a b c"])).max() > 0.01


def test_an_interrupted_run_keeps_what_it_embedded(folder, model, embedded, monkeypatch):
    monkeypatch.setattr(_pretrained, "_BATCH_TEXTS", 2)
    embed = _pretrained.Pretrained._embed

    def stop_at_the_second(*arguments):
        if embedded:
            raise KeyboardInterrupt
        return embed(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(_pretrained.Pretrained, "_embed", stop_at_the_second)
        with pytest.raises(KeyboardInterrupt):
            TextEncoder(folder).encode(TEXTS)
    TextEncoder(folder).encode(TEXTS)
    assert embedded == ["z y x w v u t", "a b c", "q", ""]


@pytest.mark.parametrize("damage", ["file", "vector", b"vectoz ", b"vec\xff\xfer "])
def test_a_damaged_cache_is_mended(folder, model, cache, embedded, damage):
    first = TextEncoder(folder).encode(["a"])
    (file,) = cache.rglob("*.sqlite")
    if damage == "file":
        file.write_bytes(b"not a database" * 100)
    elif isinstance(damage, bytes):
        file.write_bytes(file.read_bytes().replace(b"vector BLOB", damage + b"BLOB"))
    else:
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE vectors SET vector = zeroblob(64)")
    for _ in range(2):
        assert (TextEncoder(folder).encode(["a"]) == first).all()
    assert embedded == ["a", "a"]


def test_the_cache_can_be_off_or_unwritable(folder, model, cache):
    first = TextEncoder(folder, cache=False).encode(TEXTS)
    assert not cache.exists()
    cache.write_text("a file is in the way")
    with pytest.warns(UserWarning, match="Set PLLKIT_CACHE") as caught:
        assert (TextEncoder(folder).encode(TEXTS) == first).all()
    assert len(caught) == 1


@pytest.mark.filterwarnings("error")
def test_writers_with_their_own_connections_share_a_cache():
    def write(start):
        for number in range(start, start + 40):
            Cache("shared", enabled=True).put([(bytes([number]), np.full(3, number, np.float32))])

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, [0, 20, 40]))
    found = Cache("shared", enabled=True).get([bytes([number]) for number in range(80)])
    assert [found[bytes([number])][0] for number in range(80)] == list(range(80))


def test_the_saved_form_keeps_the_folder_and_notices_other_weights(folder, model, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    encoder = TextEncoder("model")
    vectors = encoder.encode(TEXTS)
    values, arrays = encoder._state()
    values, pickled = json.loads(json.dumps(values)), pickle.dumps(encoder)
    assert (values["name"], arrays, len(pickled) < 1000) == (str(folder), {}, True)
    monkeypatch.chdir(folder)
    for copy in (_from_state(values, arrays), pickle.loads(pickled)):
        np.testing.assert_allclose(copy.encode([*TEXTS, "new"])[:-1], vectors)
    configure(folder, layer_norm_eps=10.0)
    with pytest.raises(ValueError, match=r"settings of .* have changed"):
        _from_state(values, arrays).encode(TEXTS)
    text_model(folder, seed=1)
    with pytest.raises(ValueError, match=r"weights of .* have changed"):
        _from_state(values, arrays).encode(TEXTS)


def test_a_models_own_code_is_never_run(folder, model):
    (folder / "own.py").write_text(f"open({str(folder / 'ran')!r}, 'w')")
    configure(folder, auto_map={"AutoConfig": "own.Config", "AutoModel": "own.Model"})
    TextEncoder(folder).encode(["a"])  # as the architecture that transformers knows
    configure(folder, model_type="own")
    with pytest.raises(ValueError, match="needs code of its own"):
        TextEncoder(folder).encode(["a"])
    assert not (folder / "ran").exists()


def pickled_weights(folder):
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()


def pickled_layer(folder):
    modules(folder, "Pooling", "Dense")
    write_json(folder / "2_Dense/config.json", {"in_features": 16, "out_features": 4, "bias": False})
    torch.save({"linear.weight": torch.ones(4, 16)}, folder / "2_Dense/pytorch_model.bin")


def fewer_weights(folder):
    weights = {key: value.clone() for key, value in load_file(folder / "model.safetensors").items()}
    del weights["embeddings.word_embeddings.weight"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "is not a folder"),
        (pickled_weights, "no weights in a file model.safetensors"),
        (lambda folder: configure(folder, transformers_weights="adapter_model.bin"), "pickled"),
        (pickled_layer, "Could not find"),
        (fewer_weights, "its weights lack embeddings"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"cut short"), "cannot embed texts"),
        (lambda folder: [file.unlink() for file in folder.glob("tokenizer*")], "tokenizer"),
        (lambda folder: modules(folder, "LSTM"), "LSTM module"),
    ],
)
def test_an_unusable_folder_is_refused_with_advice(folder, model, spoil, message):
    spoil(folder)
    with pytest.raises((OSError, ValueError), match=f"{message}.*encoder='tfidf'"):
        TextEncoder(folder).encode(["a"])
