"""Candidate sets in Hugging Face's ``Trainer``. Needs the ``huggingface`` extra."""

import copy
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import torch
from torch import Tensor

from pllkit._checks import first_few
from pllkit._extras import needs_extra
from pllkit._storage import atomic_write
from pllkit.candidates import CandidateSet
from pllkit.nn import AverageLoss, CcLoss, check_plain_loss, wants_fresh_logits
from pllkit.updaters import PADDING, LabelReport, LabelUpdater

with needs_extra("pllkit.huggingface", "huggingface"):
    from transformers import Trainer, TrainerCallback
    from transformers.trainer_utils import get_last_checkpoint, has_length

__all__ = ["CandidateTrainer"]

_STATE_FILE = "pllkit_loss.pt"


class _AfterStep(TrainerCallback):
    def __init__(self, action: Callable[[], None]) -> None:
        self.action = action

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.action()


class _AfterPass(TrainerCallback):
    """Steps an updater after each pass over the rows."""

    def __init__(self, updater: LabelUpdater, log: Callable[[LabelReport], None]) -> None:
        self.updater = updater
        self.log = log
        self.on_stream = False
        self.observed = 0

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        self.on_stream = not has_length(kwargs["train_dataloader"])
        self.observed = self.updater.num_observed

    def on_step_end(self, args: Any, state: Any, *others: Any, **kwargs: Any) -> None:
        """An epoch's last step ends before its checkpoint is saved, which ``on_epoch_end`` may not."""
        before = self.observed
        self.observed = self.updater.num_observed
        # A stream may never end. Its pass is over once it has brought every row, or brings no new one.
        is_over = self.observed in (before, len(self.updater.targets)) if self.on_stream else state.epoch % 1 == 0
        if is_over:
            self._step()

    def on_epoch_end(self, *args: Any, **kwargs: Any) -> None:
        if self.on_stream:
            self._step()

    def _step(self) -> None:
        if self.updater.num_observed:
            self.log(self.updater.step())
        self.observed = 0


class _RowNumberCheck(TrainerCallback):
    """Notices class ids in the place of row numbers: more examples than classes, and no number beyond the classes."""

    def __init__(self) -> None:
        self.restart()

    def restart(self) -> None:
        self.examples = 0
        self.passed = False

    def on_epoch_begin(self, *args: Any, **kwargs: Any) -> None:
        self.examples = 0

    def check(self, rows: Tensor, sets: CandidateSet) -> None:
        if self.passed or len(sets) <= sets.num_classes:
            return
        self.passed = int(rows.max()) >= sets.num_classes
        self.examples += int((rows != PADDING).reshape(len(rows), -1).any(1).sum())
        if not self.passed and self.examples > sets.num_classes:
            raise ValueError(
                f"labels looks like class ids: {self.examples} examples all have numbers below {sets.num_classes},"
                f" though there are {len(sets):,} sets. Give each example its row number in the sets. For evaluation"
                " data with true labels, pass eval_candidates=CandidateSet.from_labels(...), and number its rows."
            )


def _output_order(model: torch.nn.Module, classes: tuple[Any, ...]) -> list[int] | None:
    """The model's output for each class, where its ``id2label`` names them in another order."""
    id2label = getattr(getattr(model, "config", None), "id2label", None) or {}
    outputs = {str(name): int(place) for place, name in id2label.items()}
    if outputs.keys() == set(map(str, classes)):
        order = [outputs[str(name)] for name in classes]
        return None if order == sorted(order) else order
    is_named = any(name != f"LABEL_{place}" for name, place in outputs.items())
    if is_named and isinstance(classes[0], str):
        raise ValueError(
            f"the model's id2label has {first_few(list(outputs))}, but the classes are {first_few(classes)}. Give the"
            " model id2label=dict(enumerate(candidates.classes)), or the sets the model's names."
        )
    return None


class _AgainstTargets(torch.nn.Module):
    """An updater's targets as a loss, so that its state goes where a loss's would."""

    def __init__(self, updater: LabelUpdater) -> None:
        super().__init__()
        self.updater = updater

    def forward(self, logits: Tensor, mask: Tensor, index: Tensor) -> Any:
        return self.updater.cross_entropy(logits, index.masked_fill(~mask.any(-1), PADDING))

    def update(self, logits: Tensor, mask: Tensor, index: Tensor) -> None:
        self.updater.observe(logits.float().softmax(-1) * mask.any(-1, True), index)

    def get_extra_state(self) -> dict[str, Any]:
        return self.updater.state_dict()

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.updater.load_state_dict(state)


def _logits_of(outputs: Any) -> Any:
    if isinstance(outputs, Tensor):
        return outputs
    return outputs["logits"] if isinstance(outputs, dict) else outputs[0]


class CandidateTrainer(Trainer):
    """A ``Trainer`` for sequence or token classification whose ``labels`` column holds rows of a candidate set.

    ``Trainer`` drops columns that the model does not take, such as an index, but it keeps ``labels`` and its
    collators pad them. So the index travels there: one row number for each example, or one for each token, with -100
    for a token to ignore. Class ids there are an error. Where the model's ``id2label`` names the classes, its outputs
    go by those names. Under gradient accumulation every token weighs the same.

    The loss's state goes into every checkpoint, and comes back on resume and with
    ``load_best_model_at_end``. With ``model_init``, each ``train()`` starts from the state that the loss was given in.
    ``label_smoothing_factor`` gives that share of the loss to the cross-entropy against all classes evenly.

    Args:
        candidates: The sets that the training data's ``labels`` point into.
        loss_fn: A loss that is called as ``(logits, mask, index)``, such as :class:`~pllkit.nn.ProdenLoss`. If it has
            an ``update``, that gets the same logits, or those of a second pass after the optimiser's step if
            ``loss_fn.fresh_logits`` is true.
        updater: In place of those two: train with cross-entropy against its targets. It steps after each epoch, or
            each pass of a stream, and its report is logged.
        eval_candidates: The sets that the evaluation data's ``labels`` point into, if not the same. Evaluation
            reports :class:`~pllkit.nn.CcLoss`, and changes no state.
        args, kwargs: Those of ``Trainer``.

    Example:
        >>> import tempfile
        >>> from transformers import BertConfig, BertForSequenceClassification, TrainingArguments
        >>> from pllkit import ProdenLoss
        >>> config = BertConfig(vocab_size=4, hidden_size=12, intermediate_size=4, num_hidden_layers=1, num_labels=3)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     trainer = CandidateTrainer(
        ...         BertForSequenceClassification(config),
        ...         TrainingArguments(folder, use_cpu=True),
        ...         train_dataset=[{"input_ids": [1, 2], "labels": 0}, {"input_ids": [1, 3], "labels": 1}],
        ...         candidates=CandidateSet.from_lists([["a", "b"], ["c"]]),
        ...         loss_fn=ProdenLoss(2, 3),
        ...     )
        ...     trainer.train().global_step
        {'train_runtime': ...}
        3
    """

    def __init__(
        self,
        *args: Any,
        candidates: CandidateSet | None = None,
        loss_fn: torch.nn.Module | None = None,
        updater: LabelUpdater | None = None,
        eval_candidates: CandidateSet | None = None,
        **kwargs: Any,
    ) -> None:
        if updater is not None and candidates is None and loss_fn is None:
            if not isinstance(updater, LabelUpdater):
                raise TypeError(f"updater must be a LabelUpdater, got {type(updater).__name__}.")
            candidates, loss_fn = updater.candidates, _AgainstTargets(updater)
        elif updater is not None or candidates is None or loss_fn is None:
            raise TypeError("CandidateTrainer needs either candidates= and loss_fn=, or updater= alone.")
        check_plain_loss(loss_fn)
        super().__init__(*args, **kwargs)
        self.candidates = candidates
        self.eval_candidates = eval_candidates
        self.loss_fn: Any = loss_fn.to(self.args.device)
        self.model_accepts_loss_kwargs = False  # our loss is a mean, so Trainer must scale it when accumulating
        if self.args.label_names is None:
            self.label_names = ["labels"]  # or Trainer drops the column, unless the model's forward takes it
        if self.compute_loss_func is not None:
            warnings.warn("compute_loss_func is not used, since CandidateTrainer trains on loss_fn.", stacklevel=2)
            self.compute_loss_func = None  # or Trainer takes the loss to be scaled for accumulation already
        self._on_training_rows = False
        self._first_state = None if self.model_init is None else copy.deepcopy(loss_fn.state_dict())
        self._awaiting_step: list[tuple[torch.nn.Module, dict[str, Any], Tensor, Tensor]] = []
        self._tokens_per_batch: Tensor | None = None
        self._training_check = _RowNumberCheck()
        self._evaluation_check = _RowNumberCheck()
        self.add_callback(self._training_check)
        self.add_callback(_AfterStep(self._update_from_fresh_logits))
        if updater is not None:
            self.add_callback(_AfterPass(updater, self._log_report))

    def compute_loss(
        self,
        model: torch.nn.Module,
        inputs: dict[str, Any],
        return_outputs: bool = False,
        num_items_in_batch: Any = None,
    ) -> Any:
        """:meta private:"""
        if "labels" not in inputs:
            raise ValueError("the batch has no labels; give the data a labels column with each example's row number.")
        rows: Tensor = inputs["labels"]
        features = {name: value for name, value in inputs.items() if name != "labels"}
        outputs = model(**features)
        held_out = not model.training and not self._on_training_rows
        sets = self.eval_candidates if held_out and self.eval_candidates is not None else self.candidates
        (self._training_check if model.training else self._evaluation_check).check(rows, sets)
        given = rows != PADDING
        index = rows * given
        mask = sets[index] & given[..., None]
        logits = self._logits_for(outputs, sets)
        if model.training:
            loss = self.loss_fn(logits, mask, index)
            if wants_fresh_logits(self.loss_fn):
                self._awaiting_step.append((model, features, mask, index))
            elif hasattr(self.loss_fn, "update"):
                self.loss_fn.update(logits, mask, index)
        else:
            loss = CcLoss()(logits, mask)
        if smoothing := self.args.label_smoothing_factor:
            every_class = given[..., None].expand_as(mask)
            loss = (1 - smoothing) * loss + smoothing * AverageLoss(base="ce")(logits, every_class)
        if model.training and self._tokens_per_batch is not None:
            loss = loss * (given.sum() / self._tokens_per_batch)
        if not return_outputs:
            return loss
        if isinstance(outputs, Tensor):
            outputs = (outputs,)
        return loss, outputs if isinstance(outputs, dict) else (loss, *outputs)

    def _logits_for(self, outputs: Any, sets: CandidateSet) -> Any:
        """The model's logits, in the order of the classes."""
        order = _output_order(cast(torch.nn.Module, self.model), sets.classes)
        return _logits_of(outputs) if order is None else _logits_of(outputs)[..., order]

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        """:meta private:"""
        batches, num_items = super().get_batch_samples(*args, **kwargs)
        counts = [(batch["labels"] != PADDING).sum() for batch in batches if "labels" in batch]
        self._tokens_per_batch = None
        if counts and getattr(self.loss_fn, "reduction", "mean") == "mean":
            mean = torch.stack(counts).float().mean().to(self.args.device)
            self._tokens_per_batch = self.accelerator.reduce(mean, "mean").clamp(min=1e-6)
        return batches, num_items

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """:meta private:"""
        dataset = self.eval_dataset if eval_dataset is None else eval_dataset
        dataset = self.eval_dataset[dataset] if isinstance(dataset, str) else dataset  # type: ignore[index]
        self._on_training_rows = dataset is self.train_dataset
        self._evaluation_check.restart()
        return super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """:meta private:"""
        self._on_training_rows = test_dataset is self.train_dataset
        self._evaluation_check.restart()
        return super().get_test_dataloader(test_dataset)

    def _log_report(self, report: LabelReport) -> None:
        logs = {"labels_changed": report.changed, "classes_lost": len(report.lost), "checked_accuracy": report.accuracy}
        due = self.control.should_log
        self.log({name: value for name, value in logs.items() if value is not None})
        self.control.should_log = due  # logging clears it, and the step's own log is still to come

    def _update_from_fresh_logits(self) -> None:
        """Pass again over the batches of the step just made: several, if gradients are accumulated."""
        batches, self._awaiting_step = self._awaiting_step, []
        for model, features, mask, index in batches:
            with torch.no_grad():
                self.loss_fn.update(self._logits_for(model(**features), self.candidates), mask, index)

    def save_model(self, output_dir: str | None = None, _internal_call: bool = False) -> None:
        """:meta private:"""
        super().save_model(output_dir, _internal_call)
        if self.args.should_save:
            folder = Path(output_dir or str(self.args.output_dir))
            folder.mkdir(parents=True, exist_ok=True)  # under sharded FSDP, Trainer has not made it yet
            with atomic_write(folder / _STATE_FILE) as file:
                torch.save(self.loss_fn.state_dict(), file)

    def train(self, resume_from_checkpoint: str | bool | None = None, *args: Any, **kwargs: Any) -> Any:
        """:meta private:"""
        self._awaiting_step.clear()  # of a run that was interrupted
        folder = resume_from_checkpoint
        if folder is True:
            folder = get_last_checkpoint(self.args.output_dir)  # type: ignore[no-untyped-call]
        if folder:
            self._load_loss(str(folder))
        elif self._first_state is not None:
            self.loss_fn.load_state_dict(self._first_state)
        result = super().train(resume_from_checkpoint, *args, **kwargs)
        best = self.state.best_model_checkpoint
        if self.args.load_best_model_at_end and best is not None and Path(best).is_dir():
            self._load_loss(best)
        return result

    def _load_loss(self, folder: str) -> None:
        path = Path(folder, _STATE_FILE)
        if not path.is_file():
            raise ValueError(f"{folder} has no {_STATE_FILE}; it is incomplete, or not from a CandidateTrainer.")
        self.loss_fn.load_state_dict(torch.load(path, map_location="cpu", weights_only=True))
