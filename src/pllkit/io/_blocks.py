"""Files without labels, a block of rows at a time, for ``pllkit predict`` and ``pllkit propose``."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pllkit._checks import check_count, first_few
from pllkit.io._data import Style
from pllkit.io._request import ContentError, Request, naming
from pllkit.io._table import Arrays, Place, Table, numbered
from pllkit.io._write import check_output_path, join_columns, write_parts
from pllkit.io.formats._formats import stream_file
from pllkit.io.formats._writers import Part
from pllkit.io.layouts._arrays import features_of, refuse_columns
from pllkit.io.layouts._content import find_field, read_images, read_texts
from pllkit.io.layouts._features import absent_features, read_features, select_features
from pllkit.io.layouts._roles import check_header
from pllkit.io.layouts._tools import as_exported


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a file. ``len(block)`` is their number.

    Attributes:
        table: The file's own columns for these rows. A file of arrays has only ``row``, which counts from 1.
        features: Floats ``[rows, D]`` in the order of the names asked for, or ``None`` if none were.
        texts: The text of each row, or ``None`` without ``text=``.
        images: The path of each row's image, or ``None`` without ``image=``.
        place: ``place(row)`` says where a row of this block, counted from 0, is in the file: ``"line 7"``.
        path: The file.
    """

    table: pd.DataFrame
    features: NDArray[np.floating[Any]] | None
    texts: list[str] | None
    images: list[Path] | None
    place: Place
    path: Path
    _style: Style

    def __len__(self) -> int:
        return len(self.table)


def read_blocks(
    path: str | os.PathLike[str],
    *,
    features: Sequence[str] | int | None = None,
    text: str | None = None,
    image: str | None = None,
    block_rows: int = 20_000,
    delimiter: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
) -> Iterator[Block]:
    """Yield a file's rows in order, at most ``block_rows`` at a time, and at least one block. No labels are needed.

    A file of CSV, TSV, JSON Lines or Parquet is read as the blocks are asked for; anything else is read whole first.
    A fault in a late row, a ``ValueError`` that names the file and the row, may come only when its block is reached.
    Absent columns are all named before the first block.

    Args:
        path: Any file that :func:`read` takes.
        features: The names that ``Data.feature_names`` gave, which may be in any order in this file. A file of arrays
            has no names, and must have as many features. For a model that was trained on such a file, pass their
            number: a table then gives its columns of numbers in its own order. ``None`` reads no features.
        text: The column of texts.
        image: The column with the paths of images, which start at the file's folder.
        block_rows: The most rows in a block.
        delimiter, decimal, encoding, sheet: As for :func:`read`.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = Path(folder, "new.csv").write_text("b,note,a\\n2,hi,1\\n4,,3\\n")
        ...     blocks = read_blocks(f"{folder}/new.csv", features=["a", "b"], text="note", block_rows=1)
        ...     write_blocks(f"{folder}/out.csv", ((block, {"sum": block.features.sum(1)}) for block in blocks))
        ...     print(Path(folder, "out.csv").read_text())
        2
        b,note,a,sum
        2,hi,1,3.0
        4,,3,7.0
    """
    block_rows = check_count("block_rows", block_rows)
    names = [] if features is None or isinstance(features, int) else list(features)
    wanted = [name for name in (text, image) if name is not None] or names
    request = Request(
        candidates=wanted or None,  # these show which row is the header
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        sheet=sheet,
        text=text,
        image=image,
        needs_labels=False,
    )
    file = Path(path).expanduser()
    with naming(os.fspath(path)):
        reader = None
        for content in stream_file(file, request, block_rows):
            if isinstance(content, Arrays):
                yield from _from_arrays(content, features, request, block_rows, file)
                return
            table = as_exported(content, request)
            for start in range(0, len(table.frame), block_rows):
                reader = reader or _Reader(table, features, request, file)
                yield reader.block(table.rows(start, start + block_rows))
        if reader is None:
            raise ContentError("it has a header but no rows.")


class _Reader:
    """Reads every block as it read the first."""

    def __init__(self, table: Table, features: Sequence[str] | int | None, request: Request, file: Path) -> None:
        self.request, self.file, self.folder = request, file.resolve(), file.parent.resolve()
        check_header(table)
        self.names = _by_position(table, features, request) if isinstance(features, int) else list(features or ())
        absent = []
        for argument, name in (("text", request.text), ("image", request.image)):
            try:
                find_field(table, argument, name)
            except ContentError:
                absent += [] if table.has(str(name)) else [name]
        absent += absent_features(table, self.names)
        if absent:
            raise ContentError(f"it lacks the columns {absent}. It has {first_few(table.names, 30)}.")
        self.text, self.image = find_field(table, "text", request.text), find_field(table, "image", request.image)
        self.decimal = request.decimal or select_features(table, self.names, request).decimal
        if self.decimal == ",":  # a later block may hold only numbers such as 1,234
            self.request = replace(request, decimal=",")

    def block(self, table: Table) -> Block:
        content = [field.position for field in (self.text, self.image) if field and field.key is None]
        style = replace(
            table.style,
            decimal=self.decimal,
            label_columns=frozenset(content),
            image_column=self.image.position if self.image and self.image.key is None else None,
            image_folder=self.folder,
        )
        return Block(
            table.frame,
            select_features(table, self.names, self.request).values,
            read_texts(table, self.text),
            read_images(table, self.image, self.folder),
            table.place,
            self.file,
            style,
        )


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
        rows = table.rows(start, start + block_rows)
        yield Block(rows.frame, values[start : start + block_rows], None, None, rows.place, file.resolve(), Style())


def write_blocks(path: str | os.PathLike[str], pairs: Iterable[tuple[Block, pd.DataFrame | Mapping[str, Any]]]) -> int:
    """Write each block's own columns followed by its new ones, as :func:`write` does. Return the number of rows.

    Pass a generator, and only one block is in memory at a time, except for ``.xlsx``. The file appears only once the
    last block is written: after an error in any block, whatever was at ``path`` is unchanged.

    Args:
        path: Ends in ``.csv``, ``.tsv``, ``.xlsx``, ``.parquet`` or ``.jsonl``, and is not the file being read.
        pairs: Each block of :func:`read_blocks`, with one value a row for each new column. All have the same columns.
    """
    check_output_path(path, None)
    pairs = iter(pairs)
    first = next(pairs, None)
    if first is None:
        raise ValueError("pairs is empty, expected at least one block.")
    target, sizes = check_output_path(path, first[0].path), []

    def parts(pairs: Iterable[tuple[Block, Any]]) -> Iterator[Part]:
        for block, columns in pairs:
            sizes.append(len(block))
            yield join_columns(block.table, columns, block._style, target)

    write_parts(target, parts(chain([first], pairs)))
    return sum(sizes)
