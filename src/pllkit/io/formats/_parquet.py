"""Parquet files."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from pllkit._checks import first_few
from pllkit.io._data import Style
from pllkit.io._limits import (
    MAX_BYTES,
    MAX_COLUMNS,
    MAX_DEPTH,
    check_limit,
    check_unpacked,
    too_deep,
    unpack_allowance,
)
from pllkit.io._request import ContentError, parsing
from pllkit.io._table import Table, class_names, is_list, numbered

_KIND = "a Parquet file"
HUGGING_FACE = b"huggingface"  # the key under which the datasets library describes the columns


def read_parquet(file: IO[bytes], size: int) -> Table:
    with parsing(_KIND):
        return _as_table(_read_whole(file, size), 0)


def stream_parquet(file: IO[bytes], size: int, rows: int) -> Iterator[Table]:
    with parsing(_KIND):
        parquet, batch_size = _open(file, size)
        start = 0
        for batch in parquet.iter_batches(min(rows, batch_size), use_threads=False):
            yield _as_table(pa.Table.from_batches([batch], parquet.schema_arrow), start)
            start += batch.num_rows


def read_parts(folder: Path) -> Table:
    """Read a folder of parts, in the order of their names. A subfolder called ``name=value`` gives a column."""
    paths = [path.relative_to(folder) for pattern in ("*", "*=*/**/*") for path in folder.glob(f"{pattern}.parquet")]
    paths = [path for path in paths if not any(step.startswith(("_", ".")) for step in path.parts)]
    paths = sorted((path for path in paths if (folder / path).is_file()), key=_in_counting_order)
    if not paths:
        raise ContentError("it is a folder, and holds no Parquet files; pass the path of a file.")
    splits = {found[1] for path in paths if (found := re.fullmatch(r"(train|test|val\w*|dev)\b.*", path.name))}
    if len(splits) > 1:
        raise ContentError(
            f"it is a folder that holds the splits {sorted(splits)}; pass one file, or a folder with one split's parts."
        )
    check_limit("bytes", sum((folder / path).stat().st_size for path in paths), MAX_BYTES)
    parts: list[Any] = []
    for path in paths:
        with parsing(f"a Parquet file in {path}"), open(folder / path, "rb") as file:
            part = _read_whole(file, (folder / path).stat().st_size)
            for name, _, value in (unquote(step).partition("=") for step in path.parts[:-1]):
                value = "" if value == "__HIVE_DEFAULT_PARTITION__" else value
                part = part.append_column(name, pa.array([value] * part.num_rows, pa.string()))
        if parts and (odd := set(part.column_names) ^ set(parts[0].column_names)):
            raise ContentError(f"its parts {paths[0]} and {path} differ in the columns {first_few(sorted(odd))}.")
        if parts and _class_labels(part.schema) != _class_labels(parts[0].schema):
            raise ContentError(f"its parts {paths[0]} and {path} name their classes differently.")
        parts.append(part)
    with parsing("a folder of Parquet files with the same columns"):
        return _as_table(pa.concat_tables(parts, promote_options="permissive"), 0)


def _in_counting_order(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.as_posix())


def _open(file: IO[bytes], size: int) -> tuple[Any, int]:
    """Check what the file claims against the limits. Return it, with the number of rows to read at a time."""
    parquet = pyarrow.parquet.ParquetFile(file)
    layout = parquet.metadata
    check_limit("columns", layout.num_columns, MAX_COLUMNS)
    if any(
        column.max_definition_level > 2 * MAX_DEPTH or column.path.count(".") > 2 * MAX_DEPTH
        for column in parquet.schema
    ):
        raise too_deep("a column")
    groups = map(layout.row_group, range(layout.num_row_groups))
    chunks = [group.column(position) for group in groups for position in range(group.num_columns)]
    check_unpacked(sum(max(chunk.total_uncompressed_size, 4 * chunk.num_values) for chunk in chunks), size)
    # A text is stored once however many rows repeat it, so the real size shows only batch by batch.
    longest = max((c.total_uncompressed_size for c in chunks if c.physical_type == "BYTE_ARRAY"), default=1)
    return parquet, min(1 << 16, max(32, unpack_allowance(size) // max(longest, 1)))


def _read_whole(file: IO[bytes], size: int) -> Any:
    parquet, batch_size = _open(file, size)
    batches, total = [], 0
    for batch in parquet.iter_batches(batch_size, use_threads=False):
        total += batch.nbytes
        check_unpacked(total, size)
        batches.append(batch)
    return pa.Table.from_batches(batches, parquet.schema_arrow)


def _as_table(table: Any, start: int) -> Table:
    table.validate(full=True)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    labels = _class_labels(table.schema)
    for name, feature in labels.items():
        position = table.column_names.index(name)
        table = table.set_column(position, name, _named(table[name].combine_chunks(), class_names(feature), name))
    return Table(
        table.to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype, use_threads=False),
        lambda row: numbered(start + row),
        Style(class_labels=labels),
        bookkeeping=frozenset(name for name in index if isinstance(name, str)),
    )


def _class_labels(schema: Any) -> dict[str, Any]:
    """Hugging Face's description of each column whose numbers stand for the names of classes."""
    try:
        features = json.loads((schema.metadata or {})[HUGGING_FACE])["info"]["features"]
        return {name: feature for name, feature in features.items() if class_names(feature) and name in schema.names}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {}


def _map_values(array: Any, change: Callable[[Any], Any]) -> Any:
    """Change the values of an array, or those inside its lists."""
    if not is_list(array):
        return change(array)
    sizes = pc.list_value_length(array).fill_null(0).to_numpy()
    starts = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int32)
    return pa.ListArray.from_arrays(starts, change(array.flatten()), mask=array.is_null())


def _named(array: Any, names: list[str], column: str) -> Any:
    def look_up(ids: Any) -> Any:
        if not pa.types.is_integer(ids.type):
            return ids
        if (largest := pc.max(ids).as_py() or 0) >= len(names):
            raise ContentError(f"column {column!r} holds the class id {largest}, but has only {len(names)} names.")
        return pa.array(names).take(pc.if_else(pc.less(ids, 0), pa.scalar(None, ids.type), ids))

    return _map_values(array, look_up)


def as_class_ids(array: Any, feature: Any) -> Any:
    """Turn names back into the ids of a ``ClassLabel``, in which -1 is no label."""
    names = pa.array(class_names(feature))
    return _map_values(array, lambda cells: pc.index_in(cells.cast(pa.string()), names).fill_null(-1).cast(pa.int64()))
