"""Image files, however they were saved."""

import pickle
import shutil
import struct

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from pllkit.encoders import ImageEncoder, TextEncoder, _from_state
from pllkit.encoders._images import read_image
from tests.encoders.tiny import image_model, text_model, write_json

PIXELS = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
GREY = np.arange(256, dtype=np.uint8).reshape(16, 16)


@pytest.fixture
def photos(tmp_path):
    paths = [tmp_path / "0.png", tmp_path / "1.png"]
    Image.fromarray(PIXELS).save(paths[0])
    Image.fromarray(255 - PIXELS).save(paths[1])
    return paths


@pytest.mark.parametrize("kind", ["Dinov2Model", "ViTForImageClassification"])
def test_a_vector_is_the_first_tokens_state(folder, photos, kind, device, capfd):
    """The classifier's checkpoint has no pooling layer, and a random one must not be used."""
    image_model(folder, kind)
    pixels = torch.tensor(np.stack([PIXELS, 255 - PIXELS]) / 127.5 - 1).float().permute(0, 3, 1, 2)
    states = transformers.AutoModel.from_pretrained(folder)(pixels).last_hidden_state[:, 0].detach()
    capfd.readouterr()
    vectors = ImageEncoder(folder, device=device).encode(photos)
    np.testing.assert_allclose(vectors, torch.nn.functional.normalize(states), atol=5e-3)  # a GPU may use TF32
    assert capfd.readouterr() == ("", "")


def test_the_cache_goes_by_the_files_bytes(folder, photos, embedded, tmp_path):
    image_model(folder)
    encoder = ImageEncoder(folder)
    first = encoder.encode(photos)
    shutil.copy(photos[0], tmp_path / "copy.png")
    shutil.copy(photos[1], photos[0])
    for again in (pickle.loads(pickle.dumps(encoder)), _from_state(*encoder._state())):
        assert (again.encode([tmp_path / "copy.png", str(photos[0])]) == first).all()
    assert embedded == photos


@pytest.mark.parametrize("fault", ["absent", "folder", "empty", "text", "cut short", "postscript"])
def test_a_bad_image_is_named_before_the_model_is_looked_for(folder, photos, fault, tmp_path):
    bad = tmp_path / "bad.png"
    contents = {"empty": b"", "text": b"<html>", "cut short": photos[0].read_bytes()[:200]}
    if fault in contents:
        bad.write_bytes(contents[fault])
    elif fault == "folder":
        bad.mkdir()
    elif fault == "postscript":
        Image.fromarray(PIXELS).save(bad, "EPS")
    with pytest.raises(ValueError, match=r"^line 4: .*bad\.png"):
        ImageEncoder(folder).encode([*photos, bad], place=lambda row: f"line {row + 2}")


def test_a_fault_that_only_decoding_shows_is_named(folder, photos, tmp_path):
    image_model(folder)
    Image.fromarray(PIXELS).save(bad := tmp_path / "bad.jpg")
    bad.write_bytes(bad.read_bytes()[:-50])
    with pytest.raises(ValueError, match=r"^row 2: .*bad\.jpg cannot be read"):
        ImageEncoder(folder).encode([*photos, bad])


def test_a_model_of_the_other_kind_is_refused(tmp_path, photos):
    text_model(tmp_path / "text")
    image_model(tmp_path / "image")
    with pytest.raises(ValueError, match="not a model of images"):
        ImageEncoder(tmp_path / "text").encode(photos)
    with pytest.raises(ValueError, match="not a model of texts"):
        TextEncoder(tmp_path / "image").encode(["a"])
    with pytest.raises(ValueError, match="only texts"):
        ImageEncoder("tfidf")


@pytest.fixture
def seen(tmp_path):
    def save_and_read(image, suffix="png", **options):
        image.save(path := tmp_path / f"image.{suffix}", **options)
        return np.asarray(read_image(path, "row 0", 64))

    return save_and_read


@pytest.mark.parametrize("kind", ["Segformer", "PoolFormer", "ViTMAE"])
def test_any_model_gives_each_image_its_own_steady_vector(folder, photos, kind):
    stages = {"num_encoder_blocks": 1, "depths": [1], "hidden_sizes": [8], "patch_sizes": [3], "strides": [2]}
    settings = {
        "Segformer": stages | {"sr_ratios": [1], "num_attention_heads": [1], "mlp_ratios": [1]},
        "PoolFormer": stages | {"padding": [1]},
        "ViTMAE": {
            "image_size": 16,
            "patch_size": 4,
            "hidden_size": 8,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
        },
    }
    torch.manual_seed(0)
    config = getattr(transformers, f"{kind}Config")(initializer_range=0.5, **settings[kind])
    getattr(transformers, f"{kind}Model")(config).save_pretrained(folder)
    write_json(folder / "preprocessor_config.json", {"image_processor_type": "ViTImageProcessor", "size": 16})
    Image.new("RGB", (16, 16), "red").save(photos[1])
    first, again = (ImageEncoder(folder, cache=False).encode(photos) for _ in range(2))
    np.testing.assert_allclose(first, again, atol=1e-5)
    assert first.shape == (2, 8)
    assert first[0] @ first[1] < 0.99


def test_a_rotated_grey_tiff_is_not_scrambled(seen):
    assert np.array_equal(seen(Image.fromarray(np.rot90(GREY[:8])), "tiff", tiffinfo={0x0112: 6})[..., 0], GREY[:8])


def test_a_mistyped_tag_does_not_stop_the_turn(seen):
    """The resolution, which is a fraction, is given as text."""
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 4, b"abc")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    assert np.array_equal(seen(Image.fromarray(np.rot90(PIXELS[:8])), exif=exif), PIXELS[:8])


def test_a_hot_pixel_does_not_darken_the_others(seen):
    levels = GREY.astype(np.uint16) * 4
    levels[0, 0] = 65535
    assert abs(seen(Image.fromarray(levels))[1:, :, 0] - GREY[1:].astype(int)).max() < 20


def test_a_large_jpeg_is_decoded_small(seen):
    assert seen(Image.new("RGB", (1024, 512)), "jpg").shape == (64, 128, 3)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_an_image_is_turned_upright(seen, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    assert np.array_equal(seen(Image.fromarray(np.rot90(PIXELS[:8])), suffix, exif=exif), PIXELS[:8])


@pytest.mark.parametrize(
    ("image", "suffix"),
    [
        (Image.fromarray(GREY), "png"),
        (Image.fromarray(GREY).convert("P"), "gif"),
        (Image.fromarray(GREY).convert("LA"), "png"),
        (Image.fromarray(GREY).convert("CMYK"), "tiff"),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "png"),
        (Image.fromarray(GREY.astype(np.uint16) * 16), "tiff"),
        (Image.fromarray(GREY.astype(np.float32) / 255), "tiff"),
    ],
)
def test_every_mode_gives_the_same_picture(seen, image, suffix):
    assert np.array_equal(seen(image, suffix), np.dstack([GREY] * 3))


def test_what_is_transparent_is_white(seen):
    assert (seen(Image.new("RGBA", (2, 2), (0, 0, 0, 0))) == 255).all()
    assert (seen(Image.new("P", (2, 2), 0), transparency=0) == 255).all()


def test_a_thin_strip_is_cut_to_its_middle(seen):
    assert seen(Image.new("RGB", (50_000, 1))).shape == (1, 32, 3)
