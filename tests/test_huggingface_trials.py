"""CandidateTrainer under Trainer's other options, with a plain torch model whose forward takes no labels."""

import copy
import itertools
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import pllkit
from tests.support import same

pytestmark = pytest.mark.xdist_group("transformers")

LABELS = np.arange(12) % 3
SETS = pllkit.corruption.flip(LABELS, 3, flip_rate=0.6, seed=0)
ITEMS = [{"x": torch.eye(3)[label], "labels": row} for row, label in enumerate(LABELS)]


class Model(torch.nn.Module):
    config = SimpleNamespace()  # Trainer looks for one when it smooths labels

    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(3, 3)

    def forward(self, x):
        return self.layer(x)


@pytest.fixture
def make(tmp_path):
    from transformers import TrainingArguments

    from pllkit.huggingface import CandidateTrainer

    def make(trainer=None, **settings):
        arguments = TrainingArguments(
            str(tmp_path),
            learning_rate=0.3,
            use_cpu=True,
            report_to=[],
            **{"per_device_train_batch_size": 6} | settings,
        )
        given = {"candidates": SETS, "loss_fn": pllkit.ProdenLoss(12, 3, momentum=0.5), "model_init": Model}
        given |= {"train_dataset": ITEMS, "eval_dataset": ITEMS}
        return CandidateTrainer(args=arguments, **given | (trainer or {}))

    return make


def test_a_model_that_takes_no_labels_trains_and_is_evaluated(make):
    trainer = make(num_train_epochs=10)
    trainer.train()
    logits, rows, metrics = trainer.predict(ITEMS)
    assert (logits.argmax(1) == LABELS[rows]).all()
    assert metrics["test_loss"] == pytest.approx(pllkit.functional.cc_loss(logits, SETS.to_numpy()).mean(), abs=1e-6)


def test_each_trial_starts_from_the_loss_as_it_was_given(make):
    trainer, results = make(), []
    for _ in range(2):
        trainer.train()
        results.append(copy.deepcopy({"loss": trainer.loss_fn.state_dict(), "model": trainer.model.state_dict()}))
    assert same(*results)


def test_the_best_model_comes_with_its_own_table(make, tmp_path):
    each_epoch = {"eval_strategy": "epoch", "save_strategy": "epoch"}
    trainer = make(load_best_model_at_end=True, metric_for_best_model="loss", greater_is_better=True, **each_epoch)
    trainer.train()
    first, last = (torch.load(tmp_path / f"checkpoint-{step}" / "pllkit_loss.pt") for step in (2, 6))
    assert trainer.state.best_model_checkpoint.endswith("checkpoint-2")
    assert same(trainer.loss_fn.state_dict(), first)
    assert not same(first, last)


def test_the_state_is_saved_where_trainer_makes_no_folder(make, tmp_path, monkeypatch):
    trainer = make()
    monkeypatch.setattr("transformers.Trainer.save_model", lambda *arguments: None)  # as under sharded FSDP
    trainer.save_model(str(tmp_path / "run" / "checkpoint-1"))
    assert same(torch.load(tmp_path / "run" / "checkpoint-1" / "pllkit_loss.pt"), trainer.loss_fn.state_dict())


def test_label_smoothing_on_single_labels_is_torchs(make):
    singles = {"candidates": pllkit.CandidateSet.from_labels(LABELS)}
    trainer, x, rows = make(singles, label_smoothing_factor=0.2), torch.eye(3), torch.tensor([4, -100, 2])
    expected = torch.nn.functional.cross_entropy(trainer.model(x), torch.tensor([1, -100, 2]), label_smoothing=0.2)
    for training in (True, False):
        torch.testing.assert_close(
            trainer.compute_loss(trainer.model.train(training), {"x": x, "labels": rows}), expected
        )


def test_another_loss_function_is_not_ignored_in_silence(make):
    with pytest.warns(UserWarning, match="compute_loss_func is not used"):
        make({"compute_loss_func": lambda *arguments, **options: 0})


@pytest.mark.filterwarnings("ignore:compute_loss_func is not used")
def test_another_loss_function_changes_nothing_under_accumulation(make):
    given = {}, {"compute_loss_func": lambda *arguments, **options: 0}
    plain, other = (make(one, gradient_accumulation_steps=2, max_steps=1).train().training_loss for one in given)
    assert plain == other


def test_the_training_rows_are_predicted_against_their_own_sets(make):
    trainer = make({"eval_candidates": SETS.take(slice(2, None, -1))})
    for rows, sets in ((ITEMS, SETS), (ITEMS[:3], trainer.eval_candidates)):
        logits, _, metrics = trainer.predict(rows)
        expected = pllkit.functional.cc_loss(logits, sets.to_numpy()).mean()
        assert [metrics["test_loss"], trainer.evaluate(rows)["eval_loss"]] == pytest.approx([expected] * 2, abs=1e-6)


def named_model(*names):
    return type("Named", (Model,), {"config": SimpleNamespace(id2label=dict(enumerate(names)))})


def test_the_outputs_go_by_the_models_id2label(make):
    names = np.array(["positive", "neutral", "negative"])
    sets = {"candidates": pllkit.CandidateSet.from_labels(names[LABELS])}
    trainer = make(sets | {"model_init": named_model(*names)}, num_train_epochs=10)
    trainer.train()
    assert trainer.model(torch.eye(3)).argmax(1).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="id2label has"):
        make(sets | {"model_init": named_model("good", "neutral", "bad")}).train()


def test_class_ids_in_the_place_of_row_numbers_are_refused(make):
    with_class_ids = [item | {"labels": label} for item, label in zip(ITEMS, LABELS.tolist(), strict=True)]
    with pytest.raises(ValueError, match="looks like class ids"):
        make({"train_dataset": with_class_ids}).train()
    with pytest.raises(ValueError, match="looks like class ids"):
        make().evaluate(with_class_ids)


@pytest.mark.parametrize("endless", [False, True])
def test_an_updater_steps_after_each_pass_of_a_stream(make, endless):
    class Stream(torch.utils.data.IterableDataset):
        def __iter__(self):
            return itertools.cycle(ITEMS) if endless else iter(ITEMS)

    updater = pllkit.LabelUpdater(SETS)
    make({"train_dataset": Stream(), "updater": updater, "candidates": None, "loss_fn": None}, max_steps=8).train()
    assert [report.observed for report in updater.history] == [12] * 4


def test_tokens_weigh_the_same_under_accumulation(make):
    rows = torch.tensor([[0, -100, -100, -100, -100], [1, 2, 3, 4, 5], [6, -100, -100, -100, -100], [7, 8, 9, 10, 11]])
    sentences = [{"x": torch.eye(3)[row % 3], "labels": row} for row in rows]
    weights = []
    for parts in (1, 4):
        batches = {"per_device_train_batch_size": 4 // parts, "gradient_accumulation_steps": parts}
        trainer = make({"train_dataset": sentences}, max_steps=1, optim="sgd", max_grad_norm=0, **batches)
        trainer.train()
        weights.append(trainer.model.layer.weight)
    torch.testing.assert_close(*weights)
