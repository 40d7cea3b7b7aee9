"""The examples of other stacks, against the real libraries."""

import copy
import importlib
from functools import cache

import numpy as np
import pytest
import torch
from sklearn.datasets import load_iris

import pllkit
from tests.support import ROOT, python, same

STACKS = ROOT / "examples" / "stacks"


@pytest.fixture(autouse=True)
def _stacks_on_path(monkeypatch):
    monkeypatch.syspath_prepend(STACKS)


def run(script, flags=""):
    return importlib.import_module(script).main(f"--device cpu {flags}".split())


@cache
def why_out_of_reach(model):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(model, allow_patterns=["*.json", "vocab.txt", "model.safetensors"])
    except Exception as error:  # the hub's client raises many kinds
        return f"{model} cannot be downloaded: {type(error).__name__}"
    return None


def need(model):
    if reason := why_out_of_reach(model):
        pytest.skip(reason)


def lightning_state(module):
    return {"tensors": copy.deepcopy(module.state_dict()), "updater": module.updater.state_dict()}


def test_lightning_resumes_bit_for_bit_and_validation_changes_no_state(tmp_path):
    run("with_lightning", f"--epochs 3 --warmup 1 --resume {tmp_path}")
    trainer, resumed = run("with_lightning", f"--epochs 5 --warmup 1 --resume {tmp_path}")
    _, unbroken = run("with_lightning", "--epochs 5 --warmup 1")
    before = lightning_state(resumed)
    assert same(before, lightning_state(unbroken))
    assert len(resumed.updater.history) == 4
    assert resumed.state_dict()["loss_fn.table.values"].any(1).all()
    assert trainer.validate(resumed)[0]["covering_rate"] > 0.6
    assert same(before, lightning_state(resumed))


def test_lightning_resumes_a_label_updater(tmp_path):
    flags = "--method label_updater --warmup 0 --epochs"
    run("with_lightning", f"{flags} 2 --resume {tmp_path}")
    (trainer, resumed), (_, unbroken) = (
        run("with_lightning", f"{flags} 4 {more}") for more in (f"--resume {tmp_path}", "")
    )
    assert same(lightning_state(resumed), lightning_state(unbroken))
    assert trainer.validate(resumed)[0]["covering_rate"] > 0.75


def test_lightning_on_two_devices_saves_every_ranks_rows(tmp_path):
    flags = f"--device cpu --devices 2 --epochs 1 --warmup 0 --resume {tmp_path}"
    assert "1437 rows observed" in python(STACKS / "with_lightning.py", *flags.split())
    assert torch.load(tmp_path / "last.ckpt", weights_only=True)["state_dict"]["loss_fn.table.values"].any(1).all()


@pytest.mark.parametrize("script", ["with_jax", "votes_jax", "votes_lightgbm"])
def test_other_frameworks_train_in_a_process_without_torch(script):
    program = f"import sys, {script}; print({script}.main([]) > 0.85, 'torch' in sys.modules)"
    assert python("-c", program, cwd=STACKS).split()[-2:] == ["True", "False"]


def test_keras_learns_from_a_careless_crowd():
    assert python("-c", "import votes_keras; print(votes_keras.main([]) > 0.9)", cwd=STACKS).split()[-1] == "True"


def test_segmentation_tells_apart_classes_that_most_labels_lump_together():
    assert run("segmentation") > 0.85


@pytest.mark.xdist_group("transformers")
@pytest.mark.parametrize("task", ["sentences", "tokens"])
def test_trainer_fine_tunes_a_pretrained_model(task):
    need("sentence-transformers/all-MiniLM-L6-v2")
    assert run("with_trainer", f"--task {task} --epochs 3") > 0.9


@pytest.mark.xdist_group("transformers")
def test_trainer_checkpoints_carry_the_loss_and_evaluation_changes_no_state(tmp_path):
    import transformers

    from pllkit.huggingface import CandidateTrainer

    sets = pllkit.corruption.flip(np.arange(16) % 3, 3, flip_rate=0.6, seed=0)
    items = [{"input_ids": [1, row % 3, 2], "labels": [-100, 2 * row, 2 * row + 1]} for row in range(8)]

    def trainer():
        transformers.set_seed(0)
        config = transformers.BertConfig(
            vocab_size=4, hidden_size=12, intermediate_size=4, num_hidden_layers=1, num_labels=3
        )
        settings = transformers.TrainingArguments(tmp_path, per_device_train_batch_size=2, save_steps=4, use_cpu=True)
        model, loss_fn = transformers.BertForTokenClassification(config), pllkit.ProdenLoss(16, 3, momentum=0.5)
        return CandidateTrainer(model, settings, train_dataset=items, candidates=sets, loss_fn=loss_fn)

    unbroken, resumed = trainer(), trainer()
    unbroken.train()
    resumed.train(str(tmp_path / "checkpoint-8"))  # an epoch's end: within one, transformers 5.0 resumes in a new order
    assert np.isfinite(resumed.evaluate(items)["eval_loss"])
    assert same(resumed.loss_fn.state_dict(), unbroken.loss_fn.state_dict())
    assert same(resumed.model.state_dict(), unbroken.model.state_dict())
    (tmp_path / "checkpoint-12" / "pllkit_loss.pt").unlink()
    with pytest.raises(ValueError, match=r"has no pllkit_loss\.pt"):
        trainer().train(True)


@pytest.mark.xdist_group("transformers")
def test_trainer_steps_a_label_updater_each_epoch_and_resumes_it(tmp_path):
    import transformers

    from pllkit.huggingface import CandidateTrainer

    counts = np.random.default_rng(0).multinomial(3, [0.5, 0.3, 0.2], 14)
    items = [{"input_ids": [1, row % 3, 2], "labels": row} for row in range(14)]
    schedule = {"per_device_train_batch_size": 3, "gradient_accumulation_steps": 2, "save_steps": 3, "logging_steps": 1}

    def trained(checkpoint=None):
        transformers.set_seed(0)
        config = transformers.BertConfig(
            vocab_size=4, hidden_size=12, intermediate_size=4, num_hidden_layers=1, num_labels=3
        )
        updater = pllkit.LabelUpdater(pllkit.Annotations.from_counts(counts), checked=[0] * 3 + [-1] * 11)
        settings = transformers.TrainingArguments(tmp_path, use_cpu=True, **schedule)
        model = transformers.BertForSequenceClassification(config)
        trainer = CandidateTrainer(model, settings, train_dataset=items, updater=updater)
        trainer.train(checkpoint)
        return updater, trainer.state.log_history

    (unbroken, logs), (resumed, _) = trained(), trained(str(tmp_path / "checkpoint-3"))
    assert [report.observed for report in unbroken.history] == [14, 14, 14]
    assert [sum(name in entry for entry in logs) for name in ("checked_accuracy", "loss")] == [3, 9]
    assert same(resumed.state_dict(), unbroken.state_dict())
    with pytest.raises(TypeError, match="or updater= alone"):
        CandidateTrainer(updater=resumed, loss_fn=pllkit.CcLoss())


class WithoutUpdate(torch.nn.Module):
    def forward(self, logits, mask, index):
        return pllkit.functional.cc_loss(logits, mask).mean()


@pytest.mark.xdist_group("transformers")
def test_trainer_updates_each_loss_from_the_logits_that_it_asks_for(tmp_path):
    import transformers

    from pllkit.huggingface import CandidateTrainer

    class Table(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.logits = torch.nn.Parameter(torch.arange(12.0).view(4, 3).sin())

        def forward(self, input_ids, labels=None):
            return {"logits": self.logits[input_ids]}

    sets, index = pllkit.CandidateSet.from_lists([[0, 1], [1, 2]] * 2), torch.arange(4)
    batches = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "max_steps": 1}
    settings = transformers.TrainingArguments(tmp_path, optim="sgd", learning_rate=0.5, use_cpu=True, **batches)

    def trained(loss_fn):
        items = [{"input_ids": row, "labels": row} for row in range(4)]
        trainer = CandidateTrainer(Table(), settings, train_dataset=items, candidates=sets, loss_fn=loss_fn)
        trainer.train()
        return trainer.model.logits.detach()

    before, same_logits, fresh = Table().logits.detach(), pllkit.ProdenLoss(4, 3), pllkit.RcLoss(4, 3)
    trained(same_logits)
    for loss_fn, logits in [(same_logits, before), (fresh, trained(fresh))]:
        expected = pllkit.functional.candidate_posterior(logits, sets[index])
        torch.testing.assert_close(loss_fn.confidence(sets[index], index), expected)
    assert not torch.allclose(fresh.confidence(sets[index], index), same_logits.confidence(sets[index], index))
    assert not torch.allclose(trained(WithoutUpdate()), before)
    with pytest.raises(TypeError, match="DirkLoss needs more than the logits"):
        trained(pllkit.DirkLoss())


@pytest.mark.xdist_group("transformers")
def test_pretrained_embeddings_into_the_classifier():
    need("sentence-transformers/all-MiniLM-L6-v2")
    assert run("embeddings") > 0.9


def test_a_lightning_module_carries_its_updater_in_its_own_state(tmp_path):
    """That is all that comes back from the processes of ``ddp_notebook``."""
    _, trained = run("with_lightning", f"--method label_updater --epochs 2 --resume {tmp_path}")
    _, fresh = run("with_lightning", "--method label_updater --epochs 0")
    fresh.load_state_dict(trained.state_dict())
    assert len(fresh.updater.history) == 2

    checkpoint = torch.load(tmp_path / "last.ckpt")
    checkpoint["updater"] = checkpoint["state_dict"].pop("_extra_state")  # as release 0.3 had it
    torch.save(checkpoint, tmp_path / "last.ckpt")
    _, resumed = run("with_lightning", f"--method label_updater --epochs 3 --resume {tmp_path}")
    assert len(resumed.updater.history) == 3


def test_lightgbm_does_without_a_class_that_is_no_rows_label(monkeypatch):
    x, labels = load_iris(return_X_y=True)
    votes = np.column_stack([labels + 1, labels + 1, np.where(np.arange(150) < 3, 0, labels + 1)])
    monkeypatch.setattr("crowd.make", lambda seed: (x, pllkit.Annotations.from_matrix(votes), x, labels + 1))
    assert importlib.import_module("votes_lightgbm").main(["--rounds", "1"]) > 0.9
