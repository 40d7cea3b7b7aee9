"""Runs a command, and turns whatever goes wrong into one line and an exit status."""

import importlib
import io
import json
import os
import sys
from collections.abc import Sequence
from typing import Any

from pllkit._extras import needs_extra
from pllkit.cli._arguments import as_flags, parse
from pllkit.cli._hints import as_words, command, flags_for


def main(argv: Sequence[str] | None = None) -> int:
    """Run the ``pllkit`` command, and return its exit status.

    The status is 0 on success, 1 on an error and 130 when interrupted. Wrong flags exit with 2.

    Example:
        >>> main(["inspect", "no-such-file.csv"])
        1
    """
    if argv is None:
        argv = sys.argv[1:]
    options = parse(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a class name must not fail on a narrow console
    try:
        with needs_extra(f"pllkit {options.command}"):
            module = importlib.import_module(f"pllkit.cli._{options.command.replace('inspect', 'resolve')}")
        text, values = getattr(module, options.command)(options)
        print(json.dumps(values, indent=2) if options.json else text, flush=True)
    except KeyboardInterrupt:
        print("pllkit: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:  # the reader of our output has left; keep Python from complaining at exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if os.environ.get("PLLKIT_TRACEBACK"):
            raise
        print(f"pllkit: error: {' '.join(_describe(error).splitlines())}", file=sys.stderr)
        for reading in getattr(error, "readings", {}).values():
            print(f"  {_command_for(reading, argv)}", file=sys.stderr)
        return 1
    return 0


def _command_for(reading: dict[str, Any], argv: Sequence[str]) -> str:
    """The same command, with the flags for one of the ways to read its file."""
    flags = flags_for(reading)
    if "--candidates" in flags and "--candidates" in argv:  # it would add to the earlier one
        argv = [*argv[: argv.index("--candidates")], *argv[argv.index("--candidates") + 2 :]]
    return command(["pllkit", *argv, *as_words(flags)])


def _describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, (ValueError, TypeError, OSError, ImportError)):
        return as_flags(str(error))
    if isinstance(error, MemoryError):
        return "there is not enough memory for this file."
    return f"{type(error).__name__}: {error} (set PLLKIT_TRACEBACK=1 to see where)"
