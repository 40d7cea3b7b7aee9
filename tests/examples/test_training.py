"""The papers' training scripts: a quick run of each, resuming, and torchrun."""

import importlib
import pickle
import tarfile
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from pllkit import methods
from tests.examples.support import run, write_cifar, write_idx
from tests.support import ROOT, same, torchrun

BASELINES = "proden rc cc lws cavl plcr noise_aware adaptive exp log mae mse gce ce alim pop irnet"
ADAPTIVE = "baselines --method adaptive --recipe"
SCRIPTS = [
    "fredis",
    "fredis --retrain --every 2",
    "dirk",
    "dirk --ref-weight 0.1 --queue-size 256",
    "recipe",
    ADAPTIVE,
    "baselines --method lws --set link=sigmoid",
    "baselines --method pico --set queue_size=256",
    "baselines --method able",
    "baselines --method idgp --lr 0.02 --set warmup=0.5 ramp=25",
    "baselines --method valen --lr 0.05 --set warmup=0.5",
]
EASY = "--noise unreliable --missing-rate 0 --flip-rate 0.2 --epochs 4 --limit 600 --batch-size 50"


@pytest.mark.parametrize("command", [*SCRIPTS, *(f"baselines --method {name}" for name in BASELINES.split())])
def test_each_method_learns_the_digits(command):
    assert run(f"{command} {EASY}") > 0.7


@pytest.mark.parametrize("name", [name for name in methods.names() if name not in BASELINES.split()])
def test_every_other_name_trains_through_the_same_script(name, monkeypatch):
    harness = importlib.import_module("harness")
    monkeypatch.setattr(harness.Run, "finish", lambda self, model, *_: self.predict(model, self.data.test_x))
    command = f"baselines --method {name} {EASY} --model linear --limit 50"
    still, trained = run(f"{command} --lr 1e-9"), run(command)
    assert trained.isfinite().all()
    assert not torch.allclose(still, trained, atol=1e-3)


@pytest.mark.parametrize(
    ("command", "name", "settings"),
    [
        ("fredis", "fredis", {"seed": 0, "remove_threshold": 0.5}),
        ("dirk --noise unreliable", "dirk", {}),
        ("dirk --noise unreliable --ref-weight 0.1 --queue-size 25", "dirk_ref", {}),
        ("recipe", "noise_aware_ensemble", {"start": 0}),
    ],
)
def test_a_teaching_loop_trains_the_same_network_as_its_method(command, name, settings, monkeypatch):
    harness, ends = importlib.import_module("harness"), []
    monkeypatch.setattr(harness.Run, "finish", lambda self, model, *_: ends.append((self, model)))
    run(f"{command} --limit 100 --batch-size 50 --epochs 8")
    ((first, taught),) = ends

    again = type(first)(first.args)
    if command == "recipe":  # the method mixes weak and strong views itself
        again.view = partial(harness.Run.view, again)
    method = again.build(name, **settings)
    again.fit(method, **again.optimizers(method))
    torch.testing.assert_close(method.network.state_dict(), taught.state_dict())


def test_in_the_demo_the_updater_helps(capsys):
    without, with_updater = run("demo")
    assert with_updater > without + 0.05
    assert capsys.readouterr().out.count("true labels missing") == 3


def test_instance_dependent_sets_reach_the_size_asked_for(capsys):
    assert run("dirk --mean-size 4 --epochs 4 --batch-size 50") > 0.7
    assert "4.00 candidates a row): 0 true labels missing" in capsys.readouterr().out


def test_dirk_runs_on_a_feature_table(data_folder):
    assert run(f"dirk --data {data_folder / 'real' / 'lost.mat'} --model linear --epochs 30") > 0.6


def test_settings_reach_the_method_and_a_resumed_run_must_repeat_them(tmp_path, monkeypatch):
    built = []
    monkeypatch.setattr(importlib.import_module("harness").Run, "fit", lambda self, method, **_: built.append(method))
    run("baselines --method lws --set link=sigmoid --set leverage=2.5")
    assert (built[0].loss_fn.link, built[0].loss_fn.leverage) == ("sigmoid", 2.5)
    monkeypatch.undo()

    command = f"baselines --method lws --model linear --limit 20 --epochs 1 --resume {tmp_path}/run.pt"
    run(f"{command} --set leverage=2")
    with pytest.raises(SystemExit, match=r"other settings.*leverage"):
        run(command)
    for bad in ("leverage", "leverage=", "leverage=2+"):
        with pytest.raises(SystemExit):
            run(f"baselines --set {bad}")


def test_muon_steps_about_equally_far_in_every_direction_of_the_gradient():
    torch.manual_seed(0)
    kernel = torch.zeros(4, 3, 5, 5).to(memory_format=torch.channels_last)
    kernel.grad = torch.randn_like(kernel) * torch.tensor([1, 0.3, 0.1, 0.03])[:, None, None, None]
    importlib.import_module("muon").Muon([kernel], lr=0.2).step()
    left, _, right = torch.linalg.svd(kernel.grad.flatten(1), full_matrices=False)
    torch.testing.assert_close(-left.T @ kernel.flatten(1) @ right.T, 0.9 * torch.eye(4), atol=0.25, rtol=0)


@pytest.mark.parametrize("command", [*SCRIPTS, "baselines --method pop", "baselines --method alim"])
def test_a_run_killed_while_saving_resumes_bit_for_bit(command, tmp_path, monkeypatch):
    command, save = f"{command} {EASY} --limit 100 --resume {tmp_path}", torch.save

    def dies_after_three_epochs(state, file):
        if state["epochs_done"] == 4:
            file.write(b"PK\3\4")
            raise KeyboardInterrupt
        save(state, file)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", dies_after_three_epochs)
        with pytest.raises(KeyboardInterrupt):
            run(f"{command}/broken.pt")
    assert torch.load(tmp_path / "broken.pt")["epochs_done"] == 3
    assert run(f"{command}/broken.pt") == run(f"{command}/whole.pt")
    assert same(*(torch.load(tmp_path / name)["parts"] for name in ("broken.pt", "whole.pt")))


def test_checkpoints_of_version_1_open_and_bad_ones_are_refused(tmp_path, capsys):
    path, command = tmp_path / "run.pt", f"baselines --model linear --limit 20 --epochs 2 --resume {tmp_path}/run.pt"
    stored = (ROOT / "tests" / "formats" / "example-v1.pt").read_bytes()
    path.write_bytes(stored)
    run(command)
    assert "resumed after epoch 2" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="other settings"):
        run(f"{command} --seed 1")
    path.write_bytes(stored[:-50])
    with pytest.raises(SystemExit, match="damaged"):
        run(command)
    assert path.read_bytes() == stored[:-50]


SCRIPTS_OF_TODAY = {
    "pop": "baselines",
    "pico": "baselines --method pico --set contrast_weight=0.5 queue_size=4 momentum=0.95",
    "idgp": "baselines --method idgp --noise instance-dependent",
    "valen": "baselines --method valen --noise instance-dependent",
    "fredis": "fredis",
}


@pytest.mark.parametrize("name", SCRIPTS_OF_TODAY)
def test_a_run_that_version_1_began_ends_as_it_did_there(name, tmp_path, monkeypatch):
    """The file holds each script's checkpoint after 38 epochs of 40, and the network that it ended with."""
    if name in ("idgp", "fredis") and torch.__version__ < "2.13":
        pytest.skip("the stored end needs the dropout masks that PyTorch 2.13 draws")
    stored = torch.load(ROOT / "tests" / "formats" / "example-methods-v1.pt")
    monkeypatch.chdir(tmp_path)
    np.savez("tiny.npz", **{key: value.numpy() for key, value in stored["data"].items()})
    torch.save(stored[name]["checkpoint"], "run.pt")
    ends = []
    monkeypatch.setattr(importlib.import_module("harness").Run, "finish", lambda self, model, *_: ends.append(model))
    _, *flags = stored[name]["command"].replace("--queue-size 4", "").split()
    script = SCRIPTS_OF_TODAY[name]
    run(f"{script} {' '.join(flags)} --resume run.pt")
    torch.testing.assert_close(list(ends[0].parameters()), stored[name]["network"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(("old", "script"), [("--sharpen --ramp", "recipe"), ("--adaptive", ADAPTIVE)])
def test_a_recipe_that_version_2_began_goes_on_and_keeps_its_cleaned_sets(old, script, tmp_path, capsys):
    """The file holds the checkpoint of each command after three epochs of four."""
    stored = torch.load(ROOT / "tests" / "formats" / "example-recipes-v2.pt")[old]
    torch.save(stored, tmp_path / "run.pt")
    command = f"{script} --model linear --limit 20 --epochs 4 --resume {tmp_path}/run.pt"
    run(command)
    assert "resumed after epoch 3" in capsys.readouterr().out
    assert torch.load(tmp_path / "run.pt")["parts"]["updater"] == stored["parts"]["updater"]
    run(command)
    assert "resumed after epoch 4" in capsys.readouterr().out


@pytest.mark.parametrize("version", [2, 3])
def test_a_checkpoint_of_a_method_opens(version, tmp_path, capsys):
    (tmp_path / "run.pt").write_bytes((ROOT / "tests" / "formats" / f"example-v{version}.pt").read_bytes())
    run(f"baselines --method pop --model linear --limit 20 --epochs 2 --resume {tmp_path}/run.pt")
    assert "resumed after epoch 2" in capsys.readouterr().out


def test_a_method_runs_under_torchrun_as_in_one_process(tmp_path):
    """Without batch norm and with no random views, only rounding tells the two apart."""
    script = tmp_path / "plain.py"
    script.write_text(
        f"import sys; sys.path.insert(0, {str(ROOT / 'examples')!r})\n"
        "import augment, baselines; augment.view = lambda x, strength, data: x; baselines.main()\n"
        "from torch.distributed.nn import all_reduce\n"
        "assert all_reduce.__defaults__[-1] is None, 'the process group and its threads outlive the run'"
    )
    flags = f"{EASY} --method pop --model linear --limit 100 --resume {tmp_path}"
    torchrun(script, *f"{flags}/two.pt --device cpu".split())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(importlib.import_module("augment"), "view", lambda x, strength, data: x)
        run(f"baselines {flags}/one.pt")
    one, two = (torch.load(tmp_path / name)["parts"]["method"] for name in ("one.pt", "two.pt"))
    for key in ("network.classifier.weight", "loss_fn.table.values"):
        torch.testing.assert_close(one[key], two[key], atol=1e-4, rtol=0)


def test_fredis_runs_under_torchrun_and_its_checkpoint_loads_in_one_process(tmp_path):
    flags = f"{EASY} --resume {tmp_path / 'run.pt'}"
    output = torchrun(ROOT / "examples" / "fredis.py", *flags.split(), "--device", "cpu")
    accuracy = run(f"fredis {flags}")
    assert accuracy > 0.7
    assert "600 rows observed" in output
    assert output.count(f"test accuracy {accuracy:.2%}") == 1


@pytest.mark.parametrize("compress", [False, True])
def test_idx_files_are_read_and_train_a_lenet(tmp_path, compress):
    images = write_idx(tmp_path, compress)
    read = importlib.import_module("image_files").read
    np.testing.assert_equal(read("kuzushiji-mnist", tmp_path, "test"), (images, np.arange(20) % 10))
    flags = f"--data kuzushiji-mnist --folder {tmp_path} --missing-rate 0 --flip-rate 0 --epochs 20 --lr 0.01"
    assert run(f"fredis {flags}") > 0.5  # the test images are the training images, which it memorises
    resumable = f"recipe {flags} --dropout 0 --cutout 4 --resume {tmp_path / 'run.pt'}"
    assert run(resumable) == run(resumable) > 0.5
    labels = next(tmp_path.glob("train-labels*"))
    labels.write_bytes(labels.read_bytes()[:-9])
    with pytest.raises(SystemExit, match=r"Cannot read .*train-labels"):
        read("kuzushiji-mnist", tmp_path, "train")


@pytest.mark.parametrize("layout", ["python", "binary", "matlab", "archive"])
@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_each_cifar_layout_is_read(tmp_path, name, layout):
    images = write_cifar(tmp_path / "files", name, layout)
    if layout == "archive":
        with tarfile.open(tmp_path / f"{name.replace('cifar', 'cifar-')}-python.tar.gz", "w:gz") as archive:
            archive.add(tmp_path / "files", "batches")
    folder, copies = tmp_path if layout == "archive" else tmp_path / "files", 5 if name == "cifar10" else 1
    expected = np.tile(images, (copies, 1, 1, 1)), np.tile(np.arange(10), copies)
    np.testing.assert_equal(importlib.import_module("image_files").read(name, folder, "train"), expected)


def test_a_cifar_pickle_cannot_run_code_and_missing_data_says_where_to_get_it(tmp_path):
    read = importlib.import_module("image_files").read
    with pytest.raises(SystemExit, match="apt-get install dataset-fashion-mnist"):
        read("fashion-mnist", tmp_path, "train")
    (tmp_path / "test_batch").write_bytes(pickle.dumps(print))
    with pytest.raises(SystemExit, match=r"asks for builtins\.print"):
        read("cifar10", tmp_path, "test")


@pytest.mark.parametrize(("name", "thousands"), [("resnet18", 11_174), ("resnet32", 467), ("resnet34", 21_282)])
def test_the_resnets_have_their_known_sizes_and_give_unit_vectors(name, thousands):
    models, images = importlib.import_module("models"), torch.randn(2, 3, 32, 32)
    network = models.build(name, SimpleNamespace(x=images, num_classes=10))
    assert round(sum(parameter.numel() for parameter in network.parameters()) / 1000) == thousands
    logits, vectors = models.Projected(network)(images)
    assert (logits.shape, vectors.shape) == ((2, 10), (2, 128))
    torch.testing.assert_close(vectors.norm(dim=1), torch.ones(2))


def test_views_shift_and_cut_each_image_on_its_own():
    augment, images = importlib.import_module("augment"), torch.zeros(200, 1, 9, 9)
    torch.manual_seed(0)
    images[..., 4, 4] = 1
    assert {*map(tuple, augment.shift(images, 1).nonzero()[:, 2:].tolist())} == {
        (a, b) for a in (3, 4, 5) for b in (3, 4, 5)
    }
    assert {*(augment.cutout(images + 1, 3) == 0).sum((1, 2, 3)).tolist()} == {4, 6, 9}
