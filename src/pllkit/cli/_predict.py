"""The ``predict`` command."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from tqdm.auto import tqdm

from pllkit.cli._reading import join_features, own_columns, warnings_as_notes
from pllkit.io._blocks import Block, read_blocks, write_blocks
from pllkit.io._write import check_output_path

_BLOCK_ROWS, _BLOCK_CELLS = 20_000, 5_000_000  # whichever is less, of features or of classes


def predict(options: Namespace) -> tuple[str, dict[str, Any]]:
    for source in (options.file, options.model):
        check_output_path(options.output, source)
    from pllkit.encoders import _from_state  # slow to import, so the faults of the paths come first
    from pllkit.estimator import PartialLabelClassifier
    from pllkit.estimator._options import Options
    from pllkit.evaluation._resolve import label_columns

    model = PartialLabelClassifier.load(Path(options.model).expanduser())
    model.device = Options("auto", device=options.device).device
    encoders = {name: _from_state(*one._state(), device=options.device) for name, one in model.encoders_.items()}
    columns = {encoder.kind: getattr(options, encoder.kind) or name for name, encoder in encoders.items()}
    for kind in ("text", "image"):
        if getattr(options, kind) and kind not in columns:
            raise ValueError(f"--{kind} was given, but {options.model} was not fitted on {kind}s.")
    names = own_columns(getattr(model, "feature_names_in_", ()), encoders)
    blocks = read_blocks(
        options.file,
        features=names or (None if encoders else model.n_features_in_),
        block_rows=min(_BLOCK_ROWS, 1 + _BLOCK_CELLS // max(model.n_features_in_, len(model.classes_))),
        **{name: getattr(options, name) for name in ("delimiter", "decimal", "encoding", "sheet")},
        **columns,
    )

    def labelled() -> Iterator[tuple[Block, pd.DataFrame]]:
        with tqdm(desc="predicting", unit=" rows", leave=False, disable=options.quiet) as bar:
            for block in blocks:
                probs = model.predict_proba(join_features(block, names, encoders, not options.quiet))
                yield block, pd.DataFrame(label_columns(model.classes_, probs)).round(6)
                bar.update(len(block))

    with warnings_as_notes(options):
        rows = write_blocks(options.output, labelled())
    lines = [f"Wrote {rows:,} rows to {options.output}", *(f"warning from the fit: {line}" for line in model.warnings_)]
    return "\n".join(lines), {"output": options.output, "rows": rows, "warnings": model.warnings_}
