"""The examples' kinds of sets, networks, views and photos."""

import copy
import importlib
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from pllkit import CandidateSet, methods
from tests.examples.support import files, load, run


def test_the_kinds_of_sets_have_their_stated_chances():
    def chances(data):  # of the true class, the next one, and so on
        return np.take_along_axis(data.candidates.to_numpy(), (data.labels.numpy()[:, None] + np.arange(10)) % 10, 1)

    expected = [1, 0.9, 0.8, 0.7, 0.6, 0.1, 0, 0, 0, 0]
    assert chances(load("--noise class-dependent")).mean(0) == pytest.approx(expected, abs=0.04)
    skewed = load("--noise skewed")
    assert skewed.candidates.to_numpy().mean(0) == pytest.approx([0.73, 0.19, 0.19, 0.19, 0.19] * 2, abs=0.04)
    assert chances(skewed).mean(0)[:3] == pytest.approx([0.73, 0.49, 0.22], abs=0.04)
    assert load("--imbalance 10 --limit 100").labels.bincount()[[0, -1]].tolist() == [100, 10]


def test_the_whitened_network_decorrelates_patches_and_is_scored_both_ways(tmp_path, capsys):
    torch.manual_seed(0)
    images = torch.randn(64, 3, 1, 1) + torch.randn(64, 3, 16, 16)
    images -= images.mean((0, 2, 3), keepdim=True)
    network = importlib.import_module("models").build("whitened", SimpleNamespace(x=images, num_classes=10))
    patches = network.body[0](images).movedim(1, 0).flatten(1)[:12]
    torch.testing.assert_close(patches.cov(), torch.eye(12), atol=0.1, rtol=0)

    run(f"recipe {files(tmp_path, 'cifar10')} --model whitened --epochs 2 --mirror --both-ways")
    assert "on one view" in capsys.readouterr().out
    with pytest.raises(SystemExit):
        run("recipe --both-ways")


@pytest.mark.parametrize("side", [28, 32, 9])
def test_the_convnet_fits_any_image_and_in_bfloat16_keeps_its_weights_and_nearly_its_logits(side):
    models, data = importlib.import_module("models"), SimpleNamespace(x=torch.randn(8, 1, side, side), num_classes=10)
    full, half = models.build("convnet", data), models.build("convnet", data, bfloat16=True)
    half.load_state_dict(full.state_dict())
    assert 0 < (half(data.x) - full(data.x)).abs().max() < 0.05
    assert {weight.dtype for weight in half.parameters()} == {torch.float32}


def test_growing_images_end_at_full_size_and_need_a_network_that_takes_any(tmp_path, monkeypatch):
    whitening, sides = importlib.import_module("models").Whitening, []
    forward = whitening.forward
    monkeypatch.setattr(whitening, "forward", lambda self, x: sides.append(x.shape[-1]) or forward(self, x))
    run(f"recipe {files(tmp_path, 'cifar10')} --model whitened --epochs 5 --grow")
    assert sides[:5] == [17, 17, 25, 25, 32]
    for flags, message in [("--model convnet", "any size"), ("--model whitened --strong-views", "views of its own")]:
        with pytest.raises(SystemExit, match=message):
            run(f"recipe {files(tmp_path, 'cifar10')} {flags} --grow")


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(("mirror", "share"), [(False, 1), (True, 0.5)])
def test_growing_views_differ_by_image_and_are_mirrored_only_if_asked(channels, mirror, share):
    torch.manual_seed(0)
    brighter_to_the_right = torch.linspace(-1, 1, 16).expand(200, channels, 12, 16)
    growing = importlib.import_module("augment").growing
    views = growing(brighter_to_the_right, SimpleNamespace(mirror=mirror), 0, jitter=[0.4, 0, 0])
    assert views.shape == (200, channels, 7, 9)
    slopes = (views[..., 5] - views[..., 3]).mean((1, 2))
    assert (slopes > 0).float().mean() == pytest.approx(share, abs=0.1 * mirror)
    assert slopes.abs().max() > 3 * slopes.abs().min()


def test_a_cropped_view_has_a_fifth_of_the_image_or_more_and_stays_inside_it(monkeypatch):
    augment = importlib.import_module("augment")
    monkeypatch.setattr(augment, "JITTER", 0)
    torch.manual_seed(0)
    places = torch.stack([*torch.meshgrid([torch.linspace(0, 1, 40)] * 2, indexing="ij"), torch.zeros(40, 40)])
    views = augment.cropped(places.expand(500, 3, 40, 40), SimpleNamespace(mirror=False))
    is_grey = (views[:, 0] == views[:, 2]).all((1, 2))
    assert is_grey.float().mean() == pytest.approx(0.2, abs=0.05)
    down, right = views[~is_grey, 0, :, 0], views[~is_grey, 1, 0]
    areas = (down[:, -1] - down[:, 0]) * (right[:, -1] - right[:, 0])
    assert 0.16 < areas.min() < 0.22
    assert areas.max() > 0.9
    assert (down.diff() > 0).all()  # no part is a reflection


def write_photos(path, parts=("train", "validation", "test")):
    """Dark and light photos, eight in each part."""
    lines = ["file,truth,part"]
    with zipfile.ZipFile(path, "w") as archive:
        for number, part in enumerate(parts * 8):
            name, level = [("dark", 40), ("light", 200)][number // len(parts) % 2]
            with archive.open(f"{number}.png", "w") as file:
                Image.new("L", (40, 32), level + parts.index(part)).save(file, "png")
            lines.append(f"{number}.png,{name},{part}")
        archive.writestr("labels.csv", "\n".join(lines))
    return f"--data photos --folder {path}"


def test_photos_are_read_by_part_and_tuning_needs_no_test_part(tmp_path):
    flags = write_photos(tmp_path / "photos.zip")
    final, tuning = load(flags), load(f"{flags} --tune")
    assert final.x.shape == (8, 3, 32, 40)
    assert final.labels.tolist() == final.test_labels.tolist() == (final.x.mean((1, 2, 3)) > 0).tolist()
    torch.testing.assert_close(final.test_x - final.x, 2 * (tuning.test_x - tuning.x))

    zipfile.ZipFile(tmp_path / "photos.zip").extractall(tmp_path / "folder")
    assert torch.equal(load(f"--data photos --folder {tmp_path / 'folder'}").x, final.x)

    flags = write_photos(tmp_path / "two.zip", ("train", "validation"))
    assert len(load(f"{flags} --tune").test_x) == 8
    for bad, message in [(flags, "parts train and test"), ("--data photos", "needs --folder")]:
        with pytest.raises(SystemExit, match=message):
            load(bad)


def test_photos_of_any_size_keep_the_sets_that_they_come_with(tmp_path):
    for number in range(3):
        Image.new("RGB", (20 + number, 30), (number, 0, 0)).save(tmp_path / f"{number}.png")
    lines = "file,part,truth,candidates", "0.png,train,,owl | cat", "1.png,train,dog,", "2.png,test,owl,"
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    with pytest.raises(SystemExit, match="pass --size"):
        load(f"--data photos --folder {tmp_path}")
    data = load(f"--data photos --folder {tmp_path} --size 8")
    assert data.x.shape == (2, 3, 8, 8)
    assert data.candidates.to_lists() == [["cat", "owl"], ["dog"]]
    assert (data.labels, data.test_labels.tolist()) == (None, [2])


@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_the_labels_of_photos_are_read_however_they_were_saved(delimiter, newline):
    text = "File,Truth,Part\na.png,café,test \n,,\n".replace(",", delimiter).replace("\n", newline)
    rows = importlib.import_module("image_files").parse_photo_labels(text.encode("utf-8-sig"))
    assert rows == [{"file": "a.png", "truth": "café", "part": "test"}]


@pytest.mark.parametrize("row", ["b.png,cat,training", "b.png,,train", "b.png,cat"])
def test_no_photo_is_dropped_in_silence(row):
    with pytest.raises(ValueError, match=r"row 2 of labels\.csv"):
        importlib.import_module("image_files").parse_photo_labels(f"file,truth,part\na.png,cat,test\n{row}".encode())


def test_a_photo_that_was_stored_on_its_side_is_read_upright(tmp_path):
    upright, exif = Image.effect_mandelbrot((6, 4), (-2, -1, 1, 2), 20), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        with archive.open("turned.png", "w") as file:
            upright.transpose(Image.Transpose.ROTATE_90).save(file, "png", exif=exif)
        archive.writestr("labels.csv", "file,truth,part\nturned.png,cat,train")
    ((images, _),) = importlib.import_module("image_files").read_photos(tmp_path / "photos.zip", ["train"])
    assert images[0, 0].tolist() == np.array(upright).tolist()


@pytest.fixture
def resnet(monkeypatch):
    """A small network, of which every download is a copy."""
    from transformers import ResNetConfig, ResNetModel

    resnet = ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[512], depths=[1], layer_type="basic")).eval()
    monkeypatch.setattr(ResNetModel, "from_pretrained", lambda name: copy.deepcopy(resnet))
    return resnet


def test_a_pretrained_network_starts_afresh_from_its_pretrained_weights(resnet):
    models = importlib.import_module("models")
    network = models.build("pretrained", SimpleNamespace(x=torch.zeros(1, 3, 8, 8), num_classes=2))
    head = network.classifier.weight.clone()
    second = methods.get("crosel")(network, CandidateSet(np.eye(2, dtype=bool))).second
    network(torch.randn(4, 3, 8, 8))  # which moves the batch norms
    models.reset(network)
    for fresh in (network, second):
        torch.testing.assert_close(fresh.body[0].resnet.state_dict(), resnet.state_dict())
        assert not torch.equal(fresh.classifier.weight, head)


@pytest.mark.parametrize(("weight", "views"), [(0, 1), (0.5, 3)])
def test_dirks_teacher_classifies_the_students_view_and_ref_adds_one_for_each(weight, views, tmp_path, resnet):
    seen = []
    resnet.register_forward_pre_hook(lambda layer, inputs: seen.append(inputs[0]) if layer.training else None)
    run(f"dirk {write_photos(tmp_path / 'photos.zip')} --model pretrained --rate 0.01 --epochs 1 --ref-weight {weight}")
    assert torch.equal(seen[0], seen[1])
    assert len(torch.stack(seen).unique(dim=0)) == views == len(seen) - 1


@pytest.fixture
def dinov2(tmp_path):
    """The folder of a small one, with random weights."""
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    model = Dinov2Model(Dinov2Config(hidden_size=12, num_hidden_layers=2, num_attention_heads=3, image_size=28))
    for weight in model.parameters():
        torch.nn.init.normal_(weight, std=0.3)
    model.save_pretrained(tmp_path / "dinov2")
    return tmp_path / "dinov2"


def test_dinov2_in_two_parts_gives_the_models_own_vectors(dinov2):
    module = importlib.import_module("dinov2")
    backbone = module.Backbone(dinov2, torch.device("cpu"), bfloat16=False)
    photos = 255 * torch.rand(5, 3, 42, 42)
    tokens, vectors = backbone.encode(photos, 42)
    assert tokens.shape == (5, 10, 12)
    torch.testing.assert_close(vectors, backbone.model((photos - module.MEAN) / module.SPREAD).pooler_output)


def test_every_method_learns_from_a_pretrained_network_and_only_the_last_block_moves(dinov2, tmp_path, monkeypatch):
    ends = []
    finish = importlib.import_module("harness").Run.finish

    def keep(self, model):
        ends.append((self.body, model[0].body))
        return finish(self, model)

    monkeypatch.setattr(importlib.import_module("harness").Run, "finish", keep)
    flags = f"--backbone {dinov2} --size 28 --missing-rate 0 --flip-rate 0.2"
    table = run(f"pretrained {write_photos(tmp_path / 'photos.zip')} {flags}")
    assert [list(scores.values()) for scores in table.values()] == [[1.0] * 5] * 2
    assert len({id(first) for first, _ in ends[5:]}) == 1
    for first, trained in ends[5:]:
        assert not torch.equal(first[0].block.mlp.fc1.weight, trained[0].block.mlp.fc1.weight)


def test_the_clean_model_decides_the_sets(tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.import_module("data"), "CLEAN_STEPS", 2)
    flags = f"{files(tmp_path, 'cifar10')} --noise instance-dependent --mean-size 5.9 --limit 20"
    linear, mlp = (load(f"{flags} --clean-model {name}").candidates for name in ("linear", "mlp"))
    assert linear.sizes.mean() == pytest.approx(5.9, abs=0.2)
    assert linear != mlp
