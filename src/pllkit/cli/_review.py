"""The ``review`` command."""

import sys
import webbrowser
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from threading import Thread

from filelock import FileLock, Timeout

from pllkit import io
from pllkit._writing import TABLE_SUFFIXES, check_output_path
from pllkit.cli._outputs import Outputs
from pllkit.cli._reading import Source, encode, read_answered
from pllkit.cli._resolve import Result, check_paths, check_resolvable, finish, fit, write_table
from pllkit.evaluation import Resolution
from pllkit.review import Questions, Server, Session


def review(options: Namespace) -> Result:
    _name_outputs(options)
    with _only_review_of(options.output), closing(Server(options.port)) as server:
        journal = io.Journal(options.output)
        data = read_answered(options)
        if not any(_is_same(options.output, read) for read in (options.file, options.answers)):
            data = journal.applied_to(data)  # the review was cut off before its sheet was first written
        check_resolvable(options, data)
        source = encode(options, data)
        first = fit(options, source)
        work = _Work(options, source)
        questions = Questions(data, first, options.review, options.seed or 0)
        session = Session(data, first, questions, journal, work.fit, work.save)

        stream = sys.stderr if options.json else sys.stdout
        print(f"Answers go to {options.output}. To stop, choose Finish on the page, or press Ctrl-C here.", file=stream)
        print(server.address, file=stream, flush=True)
        if not options.no_browser:  # a browser in the terminal would not return
            Thread(target=webbrowser.open, args=[server.address], daemon=True).start()
        server.serve(session, Path(options.file).name)
        session.finish()
    return work.result


class _Work:
    """What a session needs of ``resolve``, for the same rows with other answers."""

    def __init__(self, options: Namespace, source: Source) -> None:
        self.result: Result = ("", {})
        self._options = Namespace(**vars(options) | {"quiet": True})
        self._source = source
        self._outputs = Outputs(options.output)  # the answers are nowhere else, so no other command may replace it

    def fit(self, data: io.Data) -> Resolution:
        return fit(self._options, replace(self._source, data=data))

    def save(self, data: io.Data, result: Resolution, final: bool) -> list[str]:
        if final:
            self.result = finish(self._options, replace(self._source, data=data), result, self._outputs)
            return self.result[0].splitlines()
        self._outputs.write_all({self._options.output: partial(write_table, self._options, data, result)})
        return self._outputs.lines()


def _name_outputs(options: Namespace) -> None:
    """A review sheet takes its own answers. Any other file gets a sheet beside it, where a review goes on."""
    file = Path(options.file).expanduser()
    if file.is_dir():
        file = file.resolve()
    suffix = file.suffix.lower()
    is_sheet = suffix in TABLE_SUFFIXES and _is_sheet(file)
    if suffix not in TABLE_SUFFIXES:
        suffix = ".csv"
    if options.output is None and is_sheet:
        options.output = str(file)
    elif options.output is None:
        options.output = str(file.with_name(f"{file.stem}_review{suffix}"))
    sheet = check_output_path(options.output, None if is_sheet else options.file)
    if sheet.exists() and not _is_same(options.output, options.file) and _is_sheet(sheet):
        options.answers = options.answers or options.output
        if not _is_same(options.output, options.answers):
            raise ValueError(f"{options.output} is another review's sheet. Leave out --answers, or pass another -o.")
    options.report = options.report or str(sheet.with_suffix(".html"))
    check_paths(options)


def _is_sheet(path: Path) -> bool:
    return bool(io.read_column(str(path), io.WRITTEN))


def _is_same(first: str, second: str | None) -> bool:
    return second is not None and Path(first).expanduser().resolve() == Path(second).expanduser().resolve()


@contextmanager
def _only_review_of(sheet: str) -> Iterator[None]:
    """Two reviews would each write the sheet without the other's answers."""
    target = Path(sheet).expanduser().resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise OSError(f"another pllkit review is writing to {sheet}. Finish that one, or pass another -o.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()
