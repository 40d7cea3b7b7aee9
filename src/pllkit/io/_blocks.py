"""Files without labels, a block of rows at a time, for ``pllkit predict`` and ``pllkit propose``."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit._checks import first_few
from pllkit._writing import check_output_path
from pllkit.io._data import Style
from pllkit.io._request import ContentError, Request, naming
from pllkit.io._table import Arrays, Place, Table, numbered
from pllkit.io._write import join_columns, write_parts
from pllkit.io.formats._formats import stream_file
from pllkit.io.formats._writers import Part
from pllkit.io.layouts._arrays import features_of, refuse_columns
from pllkit.io.layouts._content import read_images, read_texts
from pllkit.io.layouts._features import absent_features, read_features, select_features
from pllkit.io.layouts._paths import with_paths
from pllkit.io.layouts._results import SETTINGS
from pllkit.io.layouts._roles import check_header, without_more_headers
from pllkit.io.layouts._tools import as_exported

_SETTINGS_ROWS = 5000  # at a time, so that a large file without settings is hardly read


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of the file ``path``, as in :class:`Data`. A file of arrays gives a ``table`` of row numbers."""

    table: pd.DataFrame
    features: NDArray[np.floating[Any]] | None
    texts: list[str] | None
    images: list[Path] | None
    place: Place
    path: Path
    _style: Style
    truth: list[str] | None = None

    def __len__(self) -> int:
        return len(self.table)


def read_blocks(
    path: str | os.PathLike[str],
    *,
    features: Sequence[str] | int | None = None,
    block_rows: int = 20_000,
    **arguments: Any,
) -> Iterator[Block]:
    """Yield a file's rows in order. CSV, JSON Lines and Parquet are read only as the blocks are asked for.

    Args:
        features: The names that ``Data.feature_names`` gave, which may be in any order in this file. For a model that
            was fitted on a file of arrays, their number: a table then gives its columns of numbers in its own order.
        arguments: Those of :func:`read` that are not about labels.
    """
    names = [] if features is None or isinstance(features, int) else list(features)
    content = list(filter(None, map(arguments.get, ("text", "image"))))
    in_header = content or [name.partition("=")[0] for name in names]
    request, file = Request(in_header or None, needs_labels=False, **arguments), Path(path).expanduser()
    with naming(os.fspath(path)):
        first = True
        for part in stream_file(file, request, block_rows):
            if isinstance(part, Arrays):
                yield from _from_arrays(part, features, request, block_rows, file)
                return
            table = as_exported(without_more_headers(part, request) if first else part, request)
            table, asked = with_paths(table, replace(request, candidates=None, features=names))
            if first and len(table.frame):
                check_header(table)
                names, first = _by_position(table, features, request) if isinstance(features, int) else names, False
                absent = [name for name in (asked.text, asked.image, asked.truth) if name and not table.has(name)]
                if absent := absent + absent_features(table, names):
                    raise ContentError(f"it lacks the columns {absent}. It has {first_few(table.names, 30)}.")
                if select_features(table, names, request).decimal == ",":  # a later block may hold only such as 1,234
                    request.decimal = asked.decimal = ","
            for start in range(0, len(table.frame), block_rows):
                yield _block(table.take(range(len(table.frame))[start : start + block_rows]), names, asked, file)
        if first:
            raise ContentError("it has a header but no rows.")


def read_settings(path: str | os.PathLike[str], **spelling: Any) -> set[str]:
    """The distinct cells of the column in which a review sheet keeps its settings. Other files have none."""
    request = Request(None, needs_labels=False, **spelling)
    cells: set[str] = set()
    with suppress(ValueError):  # reading the file itself will say what is wrong with it
        for part in stream_file(Path(path).expanduser(), request, _SETTINGS_ROWS):
            if isinstance(part, Arrays) or not part.has(SETTINGS):
                break
            cells |= set(read_texts(part, SETTINGS) or ())
    return cells - {""}


def _block(table: Table, names: list[str], request: Request, file: Path) -> Block:
    text_at, image_at = (name and table.find("text", name) for name in (request.text, request.image))
    style = replace(
        table.style,
        decimal=request.decimal or ".",
        label_columns=frozenset(at for at in (text_at, image_at) if isinstance(at, int)),
        image_column=image_at if isinstance(image_at, int) and image_at < table.own.shape[1] else None,
        image_folder=file.parent.resolve(),
    )
    texts, images = read_texts(table, request.text), read_images(table, request.image, style.image_folder)
    features = select_features(table, names, request).values
    truth = read_texts(table, request.truth, "truth")
    return Block(table.own, features, texts, images, table.place, file.resolve(), style, truth)


def _by_position(table: Table, width: int, request: Request) -> list[str]:
    names = list(read_features(table, (), request).names or ())
    if len(names) != width:
        raise ContentError(f"it has {len(names)} columns of numbers, {first_few(names, 12)}, but {width} are needed.")
    return names


def _from_arrays(
    content: Arrays, features: Sequence[str] | int | None, request: Request, block_rows: int, file: Path
) -> Iterator[Block]:
    refuse_columns(request)
    values = features_of(content, features if features is None or isinstance(features, int) else len(features))
    table = Table(pd.DataFrame({"row": np.arange(1, len(values) + 1)}), numbered)
    for start in range(0, len(values), block_rows):
        rows = table.take(range(len(values))[start : start + block_rows])
        yield Block(rows.frame, values[start : start + block_rows], None, None, rows.place, file.resolve(), Style())


def write_blocks(path: str | os.PathLike[str], pairs: Iterable[tuple[Block, pd.DataFrame | Mapping[str, Any]]]) -> int:
    """Write each block's own columns and then its new ones, as :func:`write` does. Return the number of rows.

    Only one block is in memory at a time, except for ``.xlsx``. An error in any leaves what was at ``path``.
    """
    first = next(pairs := iter(pairs))
    target, sizes = check_output_path(path, first[0].path), []

    def parts(pairs: Iterable[tuple[Block, Any]]) -> Iterator[Part]:
        for block, columns in pairs:
            sizes.append(len(block))
            yield join_columns(block.table, columns, block._style, target)[0]

    write_parts(target, parts(chain([first], pairs)))
    return sum(sizes)
