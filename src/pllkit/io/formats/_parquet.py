"""Parquet files, and folders of their parts."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from pllkit.io._cells import cells_of
from pllkit.io._errors import MAX_BYTES, ContentError, Notes, check_limit, check_shape, check_unpacked, parsing
from pllkit.io._table import Table, numbered

_BATCH_ROWS = 1000  # a text is stored once however many rows repeat it, so the real size shows only batch by batch


def read_parquet(path: Path, notes: Notes) -> Table:
    """A folder's parts come in the order of their names, and a subfolder called ``name=value`` gives a column."""
    parts = _parts(path) if path.is_dir() else [path]
    size = sum(part.stat().st_size for part in parts)
    check_limit("bytes", size, MAX_BYTES)
    with parsing("a Parquet file, or a folder of parts with the same columns"):
        from pyarrow import dataset  # slow to load

        found = dataset.dataset(list(map(str, parts)), partitioning="hive", partition_base_dir=str(path))
        schemas = [part.physical_schema for part in found.get_fragments()]
        if len({(*sorted(schema.names), repr(_class_names(schema))) for schema in schemas}) > 1:
            raise ContentError("its parts differ in their columns, or in the names of their classes.")
        check_shape(found.count_rows(), len(found.schema), found.count_rows() * len(found.schema))
        batches = []
        unpacked = 0
        for batch in found.to_batches(batch_size=_BATCH_ROWS, use_threads=False):
            batches.append(batch)
            unpacked += batch.nbytes
            check_unpacked(unpacked, size)
        table = pa.Table.from_batches(batches, found.schema).combine_chunks()
        table.validate(full=True)
        frame = table.to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype, use_threads=False)
        classes = _class_names(table.schema)
        for column, names in classes.items():
            frame[column] = pd.Series([_named(cell, names) for cell in cells_of(frame[column])], dtype=object)
    index = (table.schema.pandas_metadata or {}).get("index_columns", [])
    return Table(frame, numbered, notes, ids=frozenset(map(str, index)), classes=classes)


def _parts(folder: Path) -> list[Path]:
    parts = [part for pattern in ("[!._]*.parquet", "*=*/**/[!._]*.parquet") for part in folder.glob(pattern)]
    if not parts:
        raise ContentError("it is a folder, and holds no Parquet files; pass the path of a file.")
    splits = {found[1] for part in parts if (found := re.match(r"(train|test|val\w*|dev)\b", part.name))}
    if len(splits) > 1:
        raise ContentError(f"it holds the splits {sorted(splits)}; pass one file, or a folder with one split's parts.")
    return sorted(parts, key=lambda part: re.sub(r"\d+", lambda number: number[0].zfill(20), part.as_posix()))


def _class_names(schema: Any) -> dict[str, tuple[str, ...]]:
    """Of each column that Hugging Face describes as a ``ClassLabel``, or as a list of them."""
    found = {}
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        for column, feature in json.loads(schema.metadata[b"huggingface"])["info"]["features"].items():
            inner = feature[0] if isinstance(feature, list) else feature.get("feature", feature)
            if inner.get("_type") == "ClassLabel" and column in schema.names:
                found[column] = tuple(map(str, inner["names"]))
    return found


def _named(cell: Any, names: tuple[str, ...]) -> Any:
    """A name with a separator in it goes in a list, so that it stays whole in any file that is written from this."""
    if isinstance(cell, list):
        return [names[number] for number in cell if number >= 0]
    if cell is None or cell < 0:
        return None
    return [names[cell]] if set(names[cell]) & set(",;|") else names[cell]
