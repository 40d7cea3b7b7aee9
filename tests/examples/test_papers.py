"""--paper, its views, and the list of commands for both papers' tables."""

import importlib
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests.examples.support import files, run, write_cifar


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
    assert steps.run.args.removal_ratio == {"fashion-mnist": 5, "kuzushiji-mnist": 3}.get(name, 1)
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
    checkpoint = importlib.import_module("checkpoints").Checkpoint
    save = checkpoint.save
    with monkeypatch.context() as patch:
        patch.setattr(checkpoint, "save", lambda self, done: done <= 1 and save(self, done))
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
