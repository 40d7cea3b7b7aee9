"""Parquet files."""

from typing import IO

import pandas as pd
import pyarrow.parquet

from pllkit.io._limits import MAX_COLUMNS, MAX_DEPTH, check_limit, check_unpacked, too_deep, unpack_allowance
from pllkit.io._request import parsing
from pllkit.io._table import Table


def read_parquet(file: IO[bytes], size: int) -> Table:
    with parsing("a Parquet file"):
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
        index = (parquet.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        # A text is stored once however many rows repeat it, so the real size shows only batch by batch.
        longest = max((c.total_uncompressed_size for c in chunks if c.physical_type == "BYTE_ARRAY"), default=1)
        batch_size = min(1 << 16, max(32, unpack_allowance(size) // max(longest, 1)))
        batches, total = [], 0
        for batch in parquet.iter_batches(batch_size, use_threads=False):
            total += batch.nbytes
            check_unpacked(total, size)
            batches.append(batch)
        table = pyarrow.Table.from_batches(batches, parquet.schema_arrow)
        table.validate(full=True)
        frame = table.to_pandas(ignore_metadata=True, types_mapper=pd.ArrowDtype, use_threads=False)
    bookkeeping = frozenset(name for name in index if isinstance(name, str))
    return Table(frame, lambda row: f"row {row + 1}", bookkeeping=bookkeeping)
