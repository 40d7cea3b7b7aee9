"""The command's flags. Nothing here needs the ``tools`` extra, so ``--help`` always answers at once."""

import argparse
import csv
import re
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from pllkit import __version__

READER_ARGUMENTS = (
    "candidates", "truth", "features", "ignore", "classes", "separator", "on_empty", "delimiter", "decimal", "encoding",
    "sheet", "class_axis", "item", "annotator", "ranked", "text", "image", "checked", "where", "abstain", "free_text",
    "keys", "scores", "parents",
)  # fmt: skip
TOLD_ARGUMENTS = ("source", "class_shares", "otherwise", "ordered", "accept_suggestions")
_LISTS = ("class_shares", "candidates", "features", "ignore", "classes", "methods", "item", "scores")
_YES_OR_NO = argparse.BooleanOptionalAction  # a flag that is left out stays None, so that a sheet can fill it in
_FORMATS = "CSV, TSV, a workbook, Parquet, JSON, .npz, .mat, or a folder of photos"
_OUTPUTS = ".csv, .tsv, .xlsx, .parquet or .jsonl (required)"
_PROBABILITIES = "also write the probability of every class"
_DEVICE = "such as cuda (default: the CPU, but encoders take a GPU if there is one)"
_OTHER_ARGUMENTS = "encoder|groups|test_size|selection|" + "|".join(TOLD_ARGUMENTS)
_KEYWORD = re.compile(rf"(?<![\w'\"-])({'|'.join(READER_ARGUMENTS)}|{_OTHER_ARGUMENTS})=(?:'(\w+)'|True|False)?")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"pllkit: error: {message} (see {self.prog} --help)\n")


class _Names(argparse.Action):
    """Gathers names, and remembers which list came last, since FILE may be its last word."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *values])
        namespace.last_list = getattr(namespace, self.dest)


def as_flags(message: str) -> str:
    """Turn advice such as ``pass on_empty='full'`` into ``pass --on-empty full``."""

    def flag(found: re.Match[str]) -> str:
        if found[0].endswith("=False"):
            return f"--no-{found[1]}"
        has_value = re.match(r"['\d]", message[found.end(1) + 1 :])
        return f"--{found[1].replace('_', '-')}{' ' if has_value else ''}{found[2] or ''}"

    return _KEYWORD.sub(flag, message)


def _unescape(text: str) -> str:
    return {r"\t": "\t", "tab": "\t", r"\n": "\n"}.get(text, text)


def _count(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"must be a whole number, 0 or more, got {text!r}")
    return int(text)


def _port(text: str) -> int:
    if _count(text) > 65535:
        raise argparse.ArgumentTypeError(f"must be at most 65535, got {text!r}")
    return int(text)


def _condition(text: str) -> str:
    if "=" not in text:
        raise argparse.ArgumentTypeError(f"must be a column and a value, such as status=submitted, got {text!r}")
    return text


def _new_command(commands: Any, name: str, purpose: str, usage: str) -> argparse.ArgumentParser:
    command: argparse.ArgumentParser = commands.add_parser(
        name, help=purpose, description=f"{purpose.capitalize()}.", usage=f"%(prog)s {usage} [options]"
    )
    command.add_argument("--json", action="store_true", help="print the result as JSON")
    command.add_argument("-q", "--quiet", action="store_true", help="print no progress and no notes")
    return command


def _add_spelling(add: Callable[..., Any]) -> None:
    add("--delimiter", type=_unescape, metavar="CHARACTER", help="between the columns of a CSV file, or 'tab'")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, '.' or ','")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1251")
    add("--sheet", metavar="NAME", help="of a workbook")


def _add_command(commands: Any, name: str, purpose: str) -> argparse.ArgumentParser:
    """A command that reads labels."""
    command = _new_command(commands, name, purpose, "FILE")
    command.add_argument("file", nargs="?", metavar="FILE", help=_FORMATS)
    command.add_argument("--seed", type=_count, help="one seed gives one result (default: 0)")
    add = command.add_argument_group("what FILE holds").add_argument
    ranked = "each row lists its candidates best first, as a model gave them; or numbered columns are annotators"
    add("--ranked", action=_YES_OR_NO, help=ranked)
    add("--free-text", action=_YES_OR_NO, help="take answers whose first line is one of --classes")
    add("--text", metavar="COLUMN", help="learn from these texts, through a pretrained encoder")
    add("--image", metavar="COLUMN", help="learn from the images at these paths, which start at FILE's folder")
    add("--encoder", metavar="NAME", help="a model's name on the hub, its folder, or tfidf, which downloads nothing")
    add("--item", action="append", metavar="COLUMN", help="in a table of one row a vote, what it is about; or A,B")
    add("--annotator", metavar="COLUMN", help="in such a table, who cast it")
    add("--checked", metavar="COLUMN", help="labels that a person has confirmed; they are never overruled")
    add = command.add_argument_group("reading FILE, where it leaves a doubt").add_argument
    names: dict[str, Any] = {"nargs": "+", "action": _Names, "metavar": "COLUMN"}
    add("--candidates", **names, help="their column or path, such as reply.topic, or one per class, rank or vote")
    add("--where", action="append", type=_condition, metavar="COLUMN=VALUE", help="keep only such votes or rows; or !=")
    add("--abstain", metavar="MARK", help="what stands for no vote (default: -1)")
    add("--keys", choices=["classes", "annotators"], help="what several columns, or an object's keys, stand for")
    scores = "the labels' scores; without a column, the numbers under the classes are scores"
    add("--scores", **{**names, "nargs": "*"}, help=scores)
    add("--parents", metavar="TABLE", help="a file with the columns parent and child; a parent means any of its leaves")
    add("--truth", metavar="COLUMN", help="the column or key of the true labels, for scoring only")
    add("--features", **names, help="such as 'x*'; beside plain sets, by default all numbers that are no ids")
    add("--ignore", **names, help="columns or keys that are neither features nor labels")
    add("--classes", **{**names, "metavar": "NAME"}, help="the classes; any other name is then an error")
    add("--separator", type=_unescape, metavar="TEXT", help="between the names within a cell")
    add("--on-empty", choices=["error", "full"], help="full: a row without candidates is unlabelled")
    _add_spelling(add)
    add("--class-axis", type=int, choices=[0, 1], help="the axis of the classes in a stored matrix")
    return command


def _add_fitting(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("what you know of the labels").add_argument
    add("--source", choices=["people", "rules", "model"], help="who made them; several models are 'model' too")
    shares = "roughly how common each class is, such as ham=0.9 spam=0.1"
    add("--class-shares", nargs="+", action=_Names, metavar="NAME=SHARE", help=shares)
    add("--otherwise", metavar="NAME", help="the likely class of a row on which nothing was said")
    add("--ordered", action=_YES_OR_NO, help="the classes are a scale: numbers, or in the order of --classes")
    add("--accept-suggestions", action=_YES_OR_NO, help="make the changes that nothing in FILE can vouch for")
    add = command.add_argument
    add("--answers", metavar="SHEET", help="keep the answers of this review sheet, which was made before FILE changed")
    add("--report", metavar="OUT.html", help="also write one self-contained page with plots and doubtful rows")
    add("--groups", metavar="COLUMN", help="rows with one value here belong together, and are held out together")
    add("--device", metavar="NAME", help=_DEVICE)


def _add_resolving(command: argparse.ArgumentParser) -> None:
    command.add_argument("--probabilities", action="store_true", help=_PROBABILITIES)
    command.add_argument("--save-model", metavar="MODEL", help="keep the model in this file, for pllkit predict")
    _add_fitting(command)


def _add_propose(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("file", nargs="?", metavar="FILE", help="CSV, TSV, .xlsx, Parquet or JSON; it needs no labels")
    add("--text", required=True, metavar="COLUMN", help="the column of texts (required)")
    add("--classes", required=True, nargs="+", action=_Names, metavar="NAME", help="in plain words (required)")
    add("-o", "--output", required=True, metavar="OUT", help=_OUTPUTS)
    add("--top", type=int, metavar="N", help="the most candidates a row (default: 3, or 2 with up to four classes)")
    add("--encoder", metavar="NAME", help="a model's name on the hub, its folder, or tfidf, which downloads nothing")
    add("--device", metavar="NAME", help="such as cpu or cuda (default: a GPU if there is one)")
    add = command.add_argument_group("reading FILE, where it leaves a doubt").add_argument
    add("--delimiter", type=_unescape, metavar="CHARACTER", help="between the columns of a CSV file, or 'tab'")
    add("--encoding", metavar="NAME", help="of a text file, such as cp1251")
    add("--sheet", metavar="NAME", help="of a workbook")


def _add_compare(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--methods", nargs="+", action=_Names, metavar="NAME", help="or module:Class (default: auto proden cc)")
    add("--also", nargs="+", action=_Names, metavar="FILE", help="more data sets, for one table of all")
    add("--splits", type=int, metavar="N", help="the number of splits (default: 10, or 3 with --search)")
    add("--test-size", type=float, metavar="SHARE", help="of the rows (default: the file's test part, or else 0.2)")
    add("--selection", metavar="RULE", help="covering_rate (default), approximated_accuracy or oracle")
    add("--search", type=int, metavar="N", help="try N random settings on each split; PLENCH tries 20")
    add("--n-jobs", type=int, metavar="N", help="runs to make at once, or -1 for one on each core")
    add("--store", metavar="RUNS.json", help="keep finished runs, so that a stopped comparison can go on")
    add("-o", "--output", metavar="OUT", help="also write the table as .md, .tex or .csv")
    add = command.add_argument_group("training each named method").add_argument
    add("--epochs", type=int, metavar="N", help="one training budget for every method")
    add("--network", metavar="MODULE:NAME", help="a function from the number of classes to a torch module")
    add("--views", metavar="MODULE:NAME", help="a function from (inputs, 'weak' or 'strong') to a random view")
    add("--learning-rate", type=float, metavar="RATE", help="the peak of Adam's rate")
    add("--weight-decay", type=float, metavar="DECAY", help="Adam's L2 penalty")
    add("--batch-size", type=int, metavar="N", help="rows in a step (default: 128)")
    add("--device", metavar="NAME", help="such as cuda (default: cpu)")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(prog="pllkit", description="Check, resolve and learn from candidate label sets.")
    parser.add_argument("--version", action="version", version=f"pllkit {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, prog="pllkit")

    purpose = "rank candidate labels for texts, from the names of the classes alone"
    usage = "FILE --text COLUMN --classes A,B,C -o OUT"
    _add_propose(_new_command(commands, "propose", purpose, usage))

    command = _add_command(commands, "inspect", "say whether the labels can be learnt from")
    add = command.add_argument
    add("--quick", action="store_true", help="train nothing, and so do not estimate the missing true labels")
    _add_fitting(command)

    command = _add_command(commands, "resolve", "write each row with its likeliest label")
    add = command.add_argument
    add("-o", "--output", required=True, metavar="OUT", help=_OUTPUTS)
    add("--review", type=_count, default=0, metavar="N", help="mark N rows for a person to check, contested ones first")
    _add_resolving(command)

    command = _add_command(commands, "review", "check some rows on a local page, and measure the labels")
    add = command.add_argument
    add("-o", "--output", metavar="OUT", help="the sheet with the labels and your answers (default: FILE_review.csv)")
    add("--review", type=_count, metavar="N", help="ask about N contested and random rows first (default: 60)")
    add("--port", type=_port, default=0, metavar="N", help="on 127.0.0.1 (default: 0, which takes a free one)")
    add("--no-browser", action="store_true", help="only print the page's address")
    _add_resolving(command)

    command = _new_command(commands, "predict", "label a new file with a saved model", "MODEL FILE -o OUT")
    add = command.add_argument
    add("model", metavar="MODEL", help="what pllkit resolve --save-model wrote")
    add("file", metavar="FILE", help=f"{_FORMATS}; it needs no labels")
    add("-o", "--output", required=True, metavar="OUT", help=_OUTPUTS)
    add("--text", metavar="COLUMN", help="the column of texts, if it has another name than the model knows")
    add("--image", metavar="COLUMN", help="the column of images, likewise")
    add("--truth", metavar="COLUMN", help="true labels, for the accuracy and each class's precision and recall")
    add("--probabilities", action="store_true", help=_PROBABILITIES)
    add("--device", metavar="NAME", help=_DEVICE)
    _add_spelling(command.add_argument_group("reading FILE, where it leaves a doubt").add_argument)

    _add_compare(_add_command(commands, "compare", "compare methods on the same splits"))

    options = parser.parse_args(argv)
    if options.file is None:
        if len(getattr(options, "last_list", ())) < 2:
            commands.choices[options.command].error("the following arguments are required: FILE")
        options.file = options.last_list.pop()
    for name in _LISTS:
        values = getattr(options, name, None)
        if values and len(values) == 1 and "," in values[0] and values[0].isprintable():
            setattr(options, name, next(csv.reader(values, skipinitialspace=True)))
    return options
