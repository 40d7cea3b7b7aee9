"""Finds the names of the classes in answers that a model or a person wrote out."""

import re

import numpy as np

from pllkit._checks import first_few
from pllkit.io._headers import spelling_key
from pllkit.io._request import Request
from pllkit.io.layouts._picks import Picks

# A name is a whole word: "non-toxic" and "billing_dispute" name neither "toxic" nor "billing". Nor does "not billing".
_STARTS, _ENDS = r"(?<![^\W_])(?<![^\W_][-_])(?<!\bnot )(?<!n't )(?<!\bno )", r"(?![-_]?[^\W_])"
_LEAD = r"(?:[^:]{1,40}:|\d{1,2}[.)] )?[\W_]*"  # "Label:" or "1."
_GAP = re.compile(r"(?<=[^\W_])[ _-]+(?=[^\W_])")


def named_classes(answers: Picks, request: Request) -> Picks:
    """Replace each answer by the class that it names. Only with ``ranked`` may it name several."""
    classes = sorted(map(str, request.classes or ()), key=len, reverse=True)  # so the longer of two names wins
    names = "|".join(f"({'[ _-]+'.join(map(re.escape, _GAP.split(spelling_key(name))))})" for name in classes)
    anywhere, alone = re.compile(f"{_STARTS}(?:{names}){_ENDS}"), re.compile(rf"{_LEAD}?(?:{names})[\W_]*")

    def read(answer: str) -> list[str]:
        text = spelling_key(answer)
        found = list(filter(None, map(alone.fullmatch, text.splitlines()))) or anywhere.finditer(text)
        named = list(dict.fromkeys(classes[(one.lastindex or 0) - 1] for one in found))
        return named if request.ranked or len(named) == 1 else []

    groups = list(map(read, answers.spellings))
    if len(lost := answers.codes[np.array([not group for group in groups], bool)[answers.codes]]):
        examples = [answers.spellings[code].strip()[:60] for code in dict.fromkeys(lost.tolist())]
        request.warn(
            f"Answers that name no class, or several, are no vote: {len(lost):,} of {len(answers.codes):,}, such as"
            f" {first_few(examples, 3)}."
        )
    return answers.regroup(groups)
