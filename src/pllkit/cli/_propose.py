"""The ``propose`` command."""

import re
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any

from pllkit._checks import first_few
from pllkit._writing import check_output_path
from pllkit.cli._hints import resolve_command
from pllkit.cli._outputs import Outputs
from pllkit.cli._reading import warnings_as_notes
from pllkit.encoders import TextEncoder, rank_names
from pllkit.io import read_rows, write

_PLAIN_NAME = re.compile(r"\w[\w &/.'+-]*")  # what can stand between semicolons and be read back as it was


def propose(options: Namespace) -> tuple[str, dict[str, Any]]:
    check_output_path(options.output, options.file)
    classes = [name.strip() for name in options.classes if name.strip()]
    encoder = TextEncoder(options.encoder, device=options.device)
    reading = {name: getattr(options, name) for name in ("text", "delimiter", "encoding", "sheet")}
    with warnings_as_notes(options) as notes:
        data, _ = read_rows(options.file, **reading)
        ranked = rank_names(data.texts or [], classes, options.top, encoder, not options.quiet)
        if encoder.name == "tfidf":
            notes.append("tfidf matches spellings, not meanings, so it helps only where texts use the names' words.")
    if not any(ranked):
        raise ValueError(
            f"{options.file}: no text under {options.text!r} matches any class. Check the column, and name the classes"
            " in words that the texts use."
        )

    cells: list[Any] = ranked
    if all(map(_PLAIN_NAME.fullmatch, classes)):
        cells = [";".join(names) for names in ranked]
    outputs = Outputs(options.file)
    column = outputs.write(options.output, partial(write, data=data, columns={"candidates": cells}))["candidates"]

    rows = len(ranked)
    empty = ranked.count([])
    proposed = {name for row in ranked for name in row}
    unused = [name for name in classes if name not in proposed]
    lines = [f"Wrote {rows:,} rows to {options.output}, with their candidates under {column!r}, best first."]
    lines += outputs.lines()
    flags = {"--text": options.text, "--candidates": column, "--encoder": options.encoder, "--device": options.device}
    if empty:
        lines.append(f"Rows with no candidate, as their text is blank or matches no class: {empty:,}")
        flags["--on-empty"] = "full"
    if unused:
        lines.append(f"Classes that no row was given: {first_few(unused)}")
        flags["--classes"] = classes
    output = Path(options.output).expanduser()
    command = resolve_command(options.output, flags | {"--ranked": True}, output.with_stem(f"{output.stem}_resolved"))
    lines += ["These are guesses from the names alone. To learn better labels from them, run:", command]
    values = {"output": options.output, "column": column, "rows": rows, "rows_without_candidates": empty}
    return "\n".join(lines), {**values, "unused_classes": unused, "next": command, "notes": notes, "kept": outputs.kept}
