"""From the flags about the labels to the estimator's arguments."""

from argparse import Namespace
from typing import Any

from pllkit._checks import first_few
from pllkit.cli._arguments import TOLD_ARGUMENTS


def told(options: Namespace, classes: tuple[Any, ...]) -> dict[str, Any]:
    if options.ordered and not options.classes and not _is_a_scale(classes):
        raise ValueError(
            f"--ordered needs the order of the classes {first_few(classes, 10)}. List them, lowest first, in --classes."
        )
    if options.otherwise is not None and options.otherwise not in map(str, classes):
        raise ValueError(
            f"--otherwise is {options.otherwise!r}, but the classes are {first_few(classes, 10)}. If it is a class that"
            " no label names, list all classes in --classes."
        )
    given = {name: getattr(options, name) for name in TOLD_ARGUMENTS if getattr(options, name) is not None}
    return given | {"class_shares": options.class_shares and _read_shares(options.class_shares)}


def _is_a_scale(classes: tuple[Any, ...]) -> bool:
    try:
        numbers = [float(name) for name in classes]
    except ValueError:
        return False
    return numbers == sorted(numbers)


def _read_shares(words: list[str]) -> dict[str, float]:
    shares = {}
    for word in words:
        name, _, share = word.rpartition("=")
        try:
            shares[name] = float(share.removesuffix("%"))
        except ValueError:
            name = ""
        if not name:
            raise ValueError(
                f"--class-shares takes a name and a number for each class, such as spam=0.1, got {word!r}."
            )
        if share.endswith("%"):
            shares[name] /= 100
    return shares
