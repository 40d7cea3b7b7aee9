"""The ``compare`` command."""

import importlib
import json
import os
import sys
from argparse import Namespace
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from pllkit import io
from pllkit._writing import check_output_path
from pllkit.cli._outputs import Outputs
from pllkit.cli._reading import encode, has_features, no_features_error, read_data

_PASSED_ON = (
    "splits", "test_size", "selection", "search", "epochs", "learning_rate", "weight_decay", "batch_size", "device",
    "n_jobs", "store", "seed",
)  # fmt: skip


def compare(options: Namespace) -> tuple[str, dict[str, Any]]:
    if options.checked is not None:
        raise ValueError("compare trains on the candidates alone; pass such a column as --truth, to score with.")
    files = list(dict.fromkeys([options.file, *(options.also or ())]))
    for file in files:
        output = options.output and check_output_path(options.output, file, (".md", ".tex", ".csv"))
        if options.store:
            check_output_path(options.store, file, (".json",))
    data_sets = [
        _with_test_part(_read_with_features(Namespace(**vars(options) | {"file": file})), file, options)
        for file in files
    ]
    from pllkit import evaluation  # slow to import, so the file's faults come first

    settings = {name: getattr(options, name) for name in _PASSED_ON if getattr(options, name) is not None}
    settings |= {name: _import(getattr(options, name)) for name in ("network", "views") if getattr(options, name)}
    if options.methods:
        if len(set(options.methods)) < len(options.methods):
            raise ValueError(f"--methods names a method twice: {options.methods}.")
        settings["methods"] = {name: _import(name) if ":" in name else name for name in options.methods}
    result = evaluation.compare(_by_name(files, data_sets), progress=not options.quiet, **settings)
    outputs = Outputs(options.file)
    outputs.write_all({output: result.save})
    methods = json.loads(result.to_frame().to_json(orient="records"))  # NaN becomes null
    notes = [note for data in data_sets for note in data.notes]
    values = {"metric": result.metric, "methods": methods, "notes": notes, "kept": outputs.kept}
    return "\n".join([str(result), *outputs.lines()]), values


def _by_name(files: list[str], data_sets: list[io.Data]) -> Any:
    """One data set needs no name. Several go by their files' stems, unless those repeat."""
    if len(files) == 1:
        return data_sets[0]
    names = [Path(file).stem for file in files]
    if len(set(names)) < len(names):
        names = files
    return dict(zip(names, data_sets, strict=True))


def _read_with_features(options: Namespace) -> io.Data:
    data = read_data(options)
    if not has_features(data):
        raise no_features_error(options, "compare")
    return replace(data, features=np.asarray(encode(options, data).features))


def _with_test_part(data: Any, file: str, options: Namespace) -> Any:
    """A file's own test part is used, unless the user asks for random splits."""
    if data.test_truth is None or options.test_size is not None:
        return replace(data, test_features=None, test_truth=None)
    note = f"The scores are for the {len(data.test_truth):,} test rows of {file}; pass --test-size for random splits."
    if not options.quiet:
        print(f"note: {note}", file=sys.stderr)
    return replace(data, notes=(*data.notes, note))


def _import(place: str) -> Any:
    """Return what ``module:name`` names. As under ``python -m``, the module may be in the current folder."""
    module, _, name = place.partition(":")
    module = module.removesuffix(".py")
    if not all(part.isidentifier() for part in f"{module}.{name}".split(".")):
        raise ValueError(f"{place!r} must be a module and a name in it, such as my_methods:Mine.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        return reduce(getattr, name.split("."), importlib.import_module(module))
    except (AttributeError, ImportError) as error:
        raise ValueError(f"cannot import {place}: {error}.") from error
