"""--paper, its views, the list of commands for both papers' tables, and the kinds of sets."""

import importlib
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from tests.examples.support import run, write_cifar, write_idx

pytest.importorskip("kornia")  # which Python 3.10 goes without


@pytest.fixture
def steps(monkeypatch):
    """The optimiser's settings at each step, and the network that a run ends with."""
    seen, step = SimpleNamespace(settings=[]), torch.optim.SGD.step

    def record(self):
        seen.settings.append({name: self.param_groups[0][name] for name in ("lr", "weight_decay", "nesterov")})
        step(self)

    def finish(self, model):
        seen.run, seen.size = self, round(sum(weight.numel() for weight in model.parameters()) / 1000)
        assert all(weight.isfinite().all() for weight in model.parameters())

    monkeypatch.setattr(torch.optim.SGD, "step", record)
    monkeypatch.setattr(importlib.import_module("harness").Run, "finish", finish)
    monkeypatch.setattr(importlib.import_module("data"), "CLEAN_STEPS", 2)
    return seen


def files(folder, name):
    write_cifar(folder, name, "binary") if name.startswith("cifar") else write_idx(folder, compress=False)
    return f"--data {name} --folder {folder} --limit 4"


@pytest.mark.parametrize(
    ("name", "size", "lr", "decay"),
    [
        ("fashion-mnist", 432, 0.001, 1e-3),
        ("kuzushiji-mnist", 432, 0.001, 1e-3),
        ("cifar10", 467, 0.01, 1e-5),
        ("cifar100", 473, 0.01, 1e-5),
    ],
)
def test_fredis_warms_up_and_then_starts_again_with_the_columns_settings(name, size, lr, decay, steps, tmp_path):
    run(f"fredis --paper {files(tmp_path, name)} --epochs 6 --every 1")
    assert [step["lr"] for step in steps.settings] == pytest.approx([0.05, 0.005, 0.0005, lr, lr / 10, lr / 100])
    assert [step["weight_decay"] for step in steps.settings] == [1e-3] * 3 + [decay] * 3
    assert not steps.settings[0]["nesterov"]
    data = steps.run.data
    assert (steps.size, data.shift, data.cutout, data.policy is not None) == (size, 4, 16, name.startswith("cifar"))


@pytest.mark.parametrize(
    ("name", "weight", "size"),
    [("fashion-mnist", 1, 11_173), ("kuzushiji-mnist", 0, 11_173), ("cifar10", 1, 21_282), ("cifar100", 0, 21_328)],
)
def test_dirk_takes_its_resnet_and_a_cosine_schedule(name, weight, size, steps, tmp_path):
    run(f"dirk --paper {files(tmp_path, name)} --epochs 2 --ref-weight {weight}")
    assert [step["lr"] for step in steps.settings] == pytest.approx([0.00854, 0.00147], abs=1e-5)
    assert (steps.size, steps.run.args.batch_size, steps.run.args.momentum) == (size, 64, 0.99)


def test_a_run_with_the_papers_views_resumes_bit_for_bit(tmp_path, monkeypatch):
    command = f"fredis --paper {files(tmp_path, 'cifar10')} --model linear --epochs 4 --every 1 --resume {tmp_path}"
    harness = importlib.import_module("harness")
    save = harness.Run._save
    with monkeypatch.context() as patch:
        patch.setattr(harness.Run, "_save", lambda self, parts, done: done <= 1 and save(self, parts, done))
        run(f"{command}/broken.pt")
    for name in ("broken", "whole"):
        run(f"{command}/{name}.pt")
    broken, whole = (torch.load(tmp_path / f"{name}.pt")["parts"]["model"] for name in ("broken", "whole"))
    torch.testing.assert_close(broken, whole, atol=0, rtol=0)


@pytest.mark.parametrize("channels", [1, 3])
def test_the_papers_views_differ_by_image_and_stay_within_the_pixels(channels):
    torch.manual_seed(0)
    pixels = np.random.default_rng(0).integers(256, size=(1, channels, 32, 32)).repeat(64, 0)
    data = importlib.import_module("data").standardised(pixels, None, pixels, None, 10, per_column=True)
    views = importlib.import_module("paper_views")
    torch.testing.assert_close(views.on_pixels(data)(data.x), data.x)
    views.use_for_classifier(data)
    for view in (
        importlib.import_module("augment").strong(data.x, data),
        *(f(data.x) for f in views.for_vectors(data)),
    ):
        assert view.shape == data.x.shape
        assert len(view.flatten(1).unique(dim=0)) > 60
        assert view.abs().max() < 1.05 * data.x.abs().max()


def test_what_the_papers_do_not_cover_is_refused():
    with pytest.raises(SystemExit, match="it has none for digits"):
        run("fredis --paper")
    with pytest.raises(SystemExit, match="needs images"):
        run("dirk --strong-views --noise unreliable")


def test_reproduce_lists_both_tables_and_runs_what_it_has_data_for(tmp_path, capsys):
    reproduce = importlib.import_module("reproduce")
    reproduce.main(["--no-run", "--out", str(tmp_path)])
    listed = capsys.readouterr().out
    assert (listed.count("examples/fredis.py --paper"), listed.count("examples/dirk.py --paper")) == (12, 14)
    assert not list(tmp_path.iterdir())

    flags = f"--run --only weight-0 --out {tmp_path}/runs --folder {tmp_path} --model linear --epochs 1 --device cpu"
    write_cifar(tmp_path, "cifar10", "binary")
    with pytest.raises(SystemExit, match=r"dirk-lost\.mat-ref-weight-0 did not run"):
        reproduce.main(flags.split())
    assert "dirk-cifar10-ref-weight-0: " in capsys.readouterr().out
    assert len(list((tmp_path / "runs").iterdir())) == 1


def load(flags):
    return importlib.import_module("data").load(importlib.import_module("harness").parser("").parse_args(flags.split()))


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
    images = torch.randn(64, 3, 1, 1) + torch.randn(64, 3, 16, 16)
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


def test_growing_images_end_at_full_size_and_need_a_network_that_takes_any(tmp_path, monkeypatch, capsys):
    whitening, sides = importlib.import_module("models").Whitening, []
    forward = whitening.forward
    monkeypatch.setattr(whitening, "forward", lambda self, x: sides.append(x.shape[-1]) or forward(self, x))
    run(f"recipe {files(tmp_path, 'cifar10')} --model whitened --epochs 5 --grow")
    assert sides[:5] == [17, 17, 25, 25, 32]
    with pytest.raises(SystemExit):
        run(f"recipe {files(tmp_path, 'cifar10')} --model convnet --grow")
    assert "any size" in capsys.readouterr().err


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

    flags = write_photos(tmp_path / "two.zip", ("train", "validation"))
    assert len(load(f"{flags} --tune").test_x) == 8
    for bad, message in [(flags, "parts train and test"), ("--data photos", "needs --folder")]:
        with pytest.raises(SystemExit, match=message):
            load(bad)


def test_dirk_fine_tunes_a_pretrained_network_with_refs_view(tmp_path, monkeypatch):
    from transformers import ResNetConfig, ResNetModel

    resnet = ResNetModel(ResNetConfig(embedding_size=4, hidden_sizes=[512], depths=[1], layer_type="basic")).eval()
    monkeypatch.setattr(ResNetModel, "from_pretrained", lambda name: resnet)
    passes = []
    resnet.register_forward_hook(lambda layer, *_: passes.append(layer.training and torch.is_grad_enabled()))
    flags = f"dirk {write_photos(tmp_path / 'photos.zip')} --model pretrained --rate 0.01 --epochs 3"
    run(f"{flags} --extra-view")
    assert sum(passes) == 2 * 3
    with pytest.raises(SystemExit):
        run(f"{flags} --extra-view --ref-weight 0.1")


def test_the_clean_model_decides_the_sets(tmp_path, steps):
    flags = f"{files(tmp_path, 'cifar10')} --noise instance-dependent --mean-size 5.9 --limit 20"
    linear, mlp = (load(f"{flags} --clean-model {name}").candidates for name in ("linear", "mlp"))
    assert linear.sizes.mean() == pytest.approx(5.9, abs=0.2)
    assert linear != mlp
