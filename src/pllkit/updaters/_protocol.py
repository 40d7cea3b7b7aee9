"""The protocol of every updater: observe batches, step, report, save."""

import hashlib
import io
from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import check_index, check_probs, check_shape, in_class_order, row_blocks
from pllkit._distributed import Synced
from pllkit._storage import Arrays, check_version, read_archive, write_archive
from pllkit.candidates import CandidateSet, Ints

PADDING = -100  # the row number of a token or pixel to pass over, as in torch's ignore_index
Report = TypeVar("Report")


def fingerprint_of(candidates: CandidateSet) -> str:
    digest = hashlib.sha256(candidates._rows.starts.astype("<i8", copy=False).data)
    digest.update(candidates._rows.ids.astype("<i4").data)
    return digest.hexdigest()


class Observer(Synced, Generic[Report]):
    """Takes in batches, and keeps all its state in two dictionaries.

    ``_settings`` holds numbers that JSON can store, and ``_arrays`` all else.
    """

    _format: str
    """The name under which the state is stored. A user's subclass inherits it."""
    _version = 1
    _report: type[Report]

    def __init__(self, candidates: CandidateSet, settings: dict[str, Any], sync: bool) -> None:
        if not isinstance(candidates, CandidateSet):
            raise TypeError(
                f"candidates must be a CandidateSet, got {type(candidates).__name__}; pass CandidateSet(mask)."
            )
        self.sync = sync
        self._candidates = candidates
        self._settings = settings
        self._history: list[Report] = []
        self._observed = np.zeros(len(candidates), bool)
        self._arrays: Arrays = {}
        self._fingerprint = fingerprint_of(candidates)  # of the sets as first given, to tell a checkpoint of other data

    @property
    def candidates(self) -> CandidateSet:
        """The current sets. A step makes a new value, and leaves earlier ones as they were."""
        return self._candidates

    @property
    def history(self) -> list[Report]:
        """The report of every step so far."""
        return list(self._history)

    @property
    def num_observed(self) -> int:
        """How many rows were observed since the last step."""
        return int(np.count_nonzero(self._observed))

    def _digest(self, probs: NDArray[Any], rows: Ints) -> tuple[NDArray[Any], ...]:
        """Boil rows of probabilities down to what the rule needs, in arrays of fixed width and type."""
        raise NotImplementedError

    def _record(self, rows: Ints, *digest: NDArray[Any]) -> None:
        """Store the digest of distinct rows, in place of any earlier one."""
        raise NotImplementedError

    def _step(self, number: int, observed: int) -> Report:
        """Act on what was observed."""
        raise NotImplementedError

    def _read_probs(self, probs: Array, leading: tuple[int, ...]) -> NDArray[Any]:
        """Return a batch as a flat host table, in at least float32."""
        table = to_numpy(in_class_order("probs", probs, self._candidates.classes))
        check_shape("probs", table.shape, (*leading, self._candidates.num_classes))
        table = table.reshape(-1, table.shape[-1])
        if table.dtype.kind in "biu" or table.dtype == np.float16:
            return table.astype(np.float32)
        return table

    def observe(self, probs: Array, index: Array) -> None:
        """Note class probabilities ``[..., K]`` for the rows ``index`` ``[...]``, for the next :meth:`step`.

        Of several observations of one row the last counts. A row with NaN (a skipped mixed-precision step) is
        passed over, and so is padding: a row of zeros, or the index -100. A DataFrame's columns go by their names.
        A batch on a GPU is copied to the host.
        """
        table, rows, _ = self._read_batch(probs, index)
        self._take_in(table, rows)

    def _read_batch(self, probs: Array, index: Array) -> tuple[NDArray[Any], Ints, NDArray[np.bool_]]:
        """Return the probabilities and numbers of the usable rows, and which of the batch those are."""
        given = to_numpy(index)
        usable = (given != PADDING).reshape(-1)
        rows = check_index(given.reshape(-1)[usable], len(self._candidates))
        table = self._read_probs(probs, given.shape)
        if not usable.all():
            table = table[usable]
        finite = check_probs("probs", table, rows, finite=False, padding=True)
        if not finite.all():
            usable[usable] = finite
            return table[finite], rows[finite], usable
        return table, rows, usable

    def _take_in(self, table: NDArray[Any], rows: Ints) -> None:
        rows, *digest = self._of_all_ranks(self._gather, rows, *self._digest(table, rows))
        self._record(rows, *digest)
        self._observed[rows] = True

    def _of_all_ranks(self, gather: Callable[..., Any], rows: Ints, *tables: NDArray[Any]) -> list[NDArray[Any]]:
        """Join the ranks' rows and their tables. Of a row that comes twice, keep the last."""
        columns = [rows.astype(np.int64), *tables]
        if self._syncing():
            import torch

            columns = [column.numpy() for column in gather(*map(torch.from_numpy, columns))]
        distinct, last = np.unique(columns[0][::-1], return_index=True)
        if len(distinct) < len(columns[0]):
            return [column[::-1][last] for column in columns]
        return columns

    def _write_nothing(self) -> None:
        self._take_in(np.zeros((0, self._candidates.num_classes), np.float32), np.zeros(0, np.intp))

    def step(self, probs: Array | None = None) -> Report:
        """Rewrite the rows observed since the last step, or all rows given their probabilities ``[N, K]``.

        In a distributed job every rank calls this, and rank 0's ``probs`` count.
        """
        if probs is not None:
            self._observe_all(probs)
        elif not self._observed.any():
            raise ValueError("nothing was observed since the last step; call observe(probs, index), or step(probs).")
        report = self._step(len(self._history) + 1, self.num_observed)
        self._history.append(report)
        self._observed[:] = False
        self._begin_round()
        return report

    def _names_of(self, marked: NDArray[np.bool_]) -> tuple[Any, ...]:
        return tuple(self._candidates.classes[place] for place in np.flatnonzero(marked))

    def _begin_round(self) -> None:
        """Make ``_arrays`` ready for observations of the current sets."""

    def _observe_all(self, probs: Array) -> None:
        table = self._read_probs(probs, (len(self._candidates),))
        check_probs("probs", table)
        leads = True
        if self._syncing():
            import torch.distributed as dist

            leads = dist.get_rank() == 0
        for block in row_blocks(len(self._candidates), self._candidates.num_classes, 1 << 18):
            if leads:
                self._take_in(table[block], np.arange(block.start, block.stop))
            else:
                self._write_nothing()

    def state_dict(self) -> dict[str, Any]:
        """Return the sets, settings, history and pending observations, as plain values and bytes.

        The result loads under ``torch.load(weights_only=True)``.
        """
        rows = self._candidates._rows
        header = {
            "classes": self._candidates.classes,
            "fingerprint": self._fingerprint,
            "settings": self._settings,
            "history": [vars(report) for report in self._history],
        }
        arrays: Arrays = {"starts": rows.starts, "ids": rows.ids, "observed": self._observed, **self._arrays}
        buffer = io.BytesIO()
        write_archive(buffer, self._format, self._version, header, arrays)
        return {"format_version": self._version, "archive": buffer.getvalue()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Restore :meth:`state_dict`, settings included, into an updater built on the same first sets."""
        source = f"the checkpoint of {type(self).__name__}"
        if not isinstance(state, Mapping):
            raise TypeError(f"state must be the result of state_dict(), got {type(state).__name__}.")
        check_version(source, state.get("format_version"), self._version)
        if not isinstance(state.get("archive"), bytes):
            raise ValueError(f"{source} is damaged or from something else: it has the keys {list(state)}.")
        header, arrays = read_archive(io.BytesIO(state["archive"]), source, self._format, self._version)
        candidates = CandidateSet._from_stored(source, arrays, header.get("classes"))
        if candidates.shape != self._candidates.shape:
            raise ValueError(
                f"{source} is of another size: it has {len(candidates)} rows and {candidates.num_classes} classes,"
                f" expected {len(self._candidates)} and {self._candidates.num_classes}."
            )
        if header.get("fingerprint") != self._fingerprint or candidates.classes != self._candidates.classes:
            raise ValueError(
                f"{source} was saved for other data; build the updater on the sets that its run began with."
            )
        try:
            settings = {name: header["settings"][name] for name in self._settings}
            arrays = self._arrays_to_load(header["version"], settings, arrays)
            history = [self._report(**report) for report in header["history"]]
            observed = arrays.pop("observed")
        except (KeyError, TypeError) as error:
            raise ValueError(f"{source} is damaged ({error}).") from error
        self._candidates = candidates
        self._settings = settings
        self._history = history
        self._observed = observed
        self._arrays = arrays

    def _arrays_to_load(self, version: int, settings: Mapping[str, Any], stored: Arrays) -> Arrays:
        return {name: stored[name] for name in ("observed", *self._arrays)}
