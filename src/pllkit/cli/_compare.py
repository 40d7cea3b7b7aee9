"""The ``compare`` command. Its flags load without the ``tools`` extra."""

import json
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Callable
from typing import Any


def add_flags(command: ArgumentParser, names: type[Action]) -> None:
    add = command.add_argument
    add("--methods", nargs="+", action=names, metavar="NAME", help="default: auto proden cc")
    add("--splits", type=int, metavar="N", help="the number of random splits (default: 10)")
    add("--test-size", type=float, metavar="SHARE", help="the share of rows to test on (default: 0.2)")
    add("--selection", metavar="RULE", help="covering_rate (default), approximated_accuracy or oracle")
    add("--epochs", type=int, metavar="N", help="one training budget for every method")
    add("--store", metavar="RUNS.json", help="keep finished runs, so that a stopped comparison can go on")
    add("-o", "--output", metavar="OUT", help="also write the table as .md, .tex or .csv")


def run(options: Namespace, read: Callable[[Namespace], Any]) -> tuple[str, dict[str, Any]]:
    """``read`` gives the data of ``options.file``, which must have features."""
    from pllkit.io._write import check_output_path

    output = options.output and check_output_path(options.output, options.file, (".md", ".tex", ".csv"))
    if options.store:
        check_output_path(options.store, options.file, (".json",))
    data = read(options)
    from pllkit import evaluation  # slow to import, so the file's faults come first

    names = ("methods", "splits", "test_size", "selection", "epochs", "store", "seed")
    settings = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    result = evaluation.compare(
        data.features, data.candidates, truth=data.truth, votes=data.votes, progress=not options.quiet, **settings
    )
    if output:
        result.save(output)
    methods = json.loads(result.to_frame().to_json(orient="records"))  # NaN becomes null
    return str(result), {"metric": result.metric, "methods": methods, "notes": data.notes}
