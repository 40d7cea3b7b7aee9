"""From the flags to a file's labels and the features to learn from."""

import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pllkit import io
from pllkit._checks import first_few
from pllkit.cli import _settings
from pllkit.cli._arguments import READER_ARGUMENTS, as_flags
from pllkit.io import spelling_key


@dataclass(frozen=True)
class Source:
    """A file as the commands learn from it.

    Attributes:
        features: The file's numbers and then the encoders' vectors, under their names if the numbers have any.
        encoders: By the column that each reads.
    """

    data: io.Data
    features: Any
    encoders: dict[str, Any]

    @property
    def labels(self) -> Any:
        if self.data.annotations is None:
            return self.data.candidates
        return self.data.annotations


def say(options: Namespace, notes: Iterable[str]) -> None:
    if options.quiet:
        return
    for note in notes:
        print(f"note: {as_flags(note)}", file=sys.stderr)


@contextmanager
def warnings_as_notes(options: Namespace) -> Iterator[list[str]]:
    """Say the block's warnings once it ends, before any notes that it put in the list. The list then holds both."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield notes
    notes[:0] = dict.fromkeys(str(warning.message) for warning in caught if warning.category is UserWarning)
    say(options, notes)


def read_answered(options: Namespace) -> io.Data:
    """The file, with the flags that it remembers, and with the answers of the sheet ``--answers``, if any."""
    spelling = {name: getattr(options, name) for name in _settings.SPELLING}
    say(options, _settings.restore(options, options.file, **spelling))
    if options.answers:
        say(options, _settings.restore(options, options.answers))
    data = io.Journal(options.file).applied_to(read_data(options))
    if not options.answers:
        return data
    for_the_sheet = vars(options) | dict.fromkeys(_settings.SPELLING) | {"file": options.answers}
    data = io.with_answers_of(data, read_data(Namespace(**for_the_sheet)))
    return io.Journal(options.answers).applied_to(data)


def read_data(options: Namespace) -> io.Data:
    if io.photos_in(options.file):
        options.image = io.IMAGE
    encoded = [name for name in (options.text, options.image) if name is not None]
    if options.encoder is not None and len(encoded) != 1:
        raise ValueError("--encoder needs either --text or --image, to say which column it reads.")
    if isinstance(options.parents, str):  # a sheet then remembers the table, and not its path
        options.parents = io.read_parents(options.parents)
    arguments = {name: getattr(options, name) for name in READER_ARGUMENTS if getattr(options, name) is not None}
    if options.scores == []:
        arguments["scores"] = True
    arguments["where"] = {}
    for name, _, value in (condition.partition("=") for condition in options.where or ()):
        arguments["where"].setdefault(name, []).append(value)
    if getattr(options, "otherwise", None) is not None:
        arguments["on_empty"] = "full"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        data = _read_with_groups(options, arguments)
    for note in data.notes:
        is_warning = any(str(warning.message).endswith(note) for warning in caught)
        if is_warning and options.quiet:  # otherwise all notes are said
            print(f"warning: {as_flags(note)}", file=sys.stderr)
    return data


def _groups(options: Namespace) -> str | None:
    return getattr(options, "groups", None)


def _read_with_groups(options: Namespace, arguments: dict[str, Any]) -> io.Data:
    """The groups are no feature. If the file cannot be read without them, they have another role or are absent."""
    if not _groups(options):
        return io.read(options.file, **arguments)
    without: dict[str, Any] = {**arguments, "ignore": [*(options.ignore or ()), options.groups]}
    try:
        data = io.read(options.file, **without)
    except ValueError:
        data = io.read(options.file, **arguments)
    read_groups(options, data)  # fails before anything is encoded
    return data


def read_groups(options: Namespace, data: io.Data) -> Any:
    """Number the rows by ``--groups``. A row with a blank cell is a group of its own."""
    if not _groups(options):
        return None
    columns = {} if data.table is None else dict(data.table.items())
    found = [cells for name, cells in columns.items() if spelling_key(name) == spelling_key(options.groups)]
    if not found:
        raise ValueError(
            f"{options.file}: --groups must name a column with one value for each item, one of"
            f" {first_few(list(columns), 30)}, got {options.groups!r}."
        )
    cells = columns.get(options.groups, found[0]).astype("string").str.strip()
    numbers = cells.mask(cells == "").factorize()[0]
    return np.where(numbers < 0, -1 - np.arange(len(numbers)), numbers)


def has_features(data: io.Data) -> bool:
    return not (data.features is None and data.texts is None and data.images is None)


def no_features_error(options: Namespace, purpose: str) -> ValueError:
    return ValueError(
        f"{options.file}: {purpose} needs something to learn from. Name columns of numbers with --features, or one of"
        " texts or of the paths of images with --text or --image."
    )


def encode(options: Namespace, data: io.Data) -> Source:
    say(options, data.notes)
    encoders = {}
    if data.texts is not None or data.images is not None:
        from pllkit.encoders import ImageEncoder, TextEncoder

        for column, encoder in ((options.text, TextEncoder), (options.image, ImageEncoder)):
            if column is not None:
                encoders[column] = encoder(options.encoder, device=options.device)
    with warnings_as_notes(options):
        vectors = vectors_of(data, encoders, not options.quiet)
    return Source(data, join_features(data.features, data.feature_names, vectors), encoders)


def vectors_of(rows: Any, encoders: Mapping[str, Any], progress: bool) -> dict[str, Any]:
    """What each encoder makes of ``rows``, which is a file's data or a block of it."""
    items = {"text": rows.texts, "image": rows.images}
    return {
        column: encoder.encode(items[encoder.kind], progress=progress, place=rows.place)
        for column, encoder in encoders.items()
    }


def join_features(numbers: Any, names: Iterable[str] | None, vectors: Mapping[str, Any]) -> Any:
    """The file's numbers and then the vectors. They are a DataFrame if the numbers have ``names``."""
    parts = [part for part in (numbers, *vectors.values()) if part is not None]
    if not parts:
        return None
    table = parts[0] if len(parts) == 1 else np.hstack(parts)  # one part needs no copy
    if not names:
        return table
    columns = list(names)
    for column, part in vectors.items():
        columns += [f"{column}[{number}]" for number in range(part.shape[1])]
    return pd.DataFrame(table, columns=columns, copy=False)


def own_columns(names: Iterable[str], encoders: Mapping[str, Any]) -> list[str]:
    """Of the names that :func:`join_features` gave, those that are columns of the file."""
    return [name for name in names if not any(re.fullmatch(rf"{re.escape(key)}\[\d+\]", name) for key in encoders)]
