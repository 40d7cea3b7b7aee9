"""What the names of columns and the spellings of cells usually mean."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

# In order of trust: a file with "candidates" and "label" keeps its true label in the second.
CANDIDATES = (
    {"candidates", "candidate", "candidatelabels", "candidateset", "partiallabels", "possiblelabels", "labelset"},
    {"labels", "votes", "weaklabels", "annotatorlabels"},
    {"tags", "choices", "classes", "annotations", "categories", "answers", "labelcounter", "labelcounts", "votecounts"},
)
ONE_LABEL = {"label", "class", "target"}
ONE_VOTE = ONE_LABEL | {"answer", "response", "vote", "choice", "annotation", "rating", "judgment", "category", "tag"}
VOTES = {"votes", "annotations", "answers", "responses", "ratings", "judgments", "annotatorlabels"}
TRUTH = {"truth", "truelabel", "trueclass", "groundtruth", "gold", "goldlabel", "ytrue", "cleanlabel", "correctlabel"}
# Each of these may end in "id".
ANNOTATORS = ("worker", "annotator", "rater", "coder", "judge", "labeler", "labeller", "voter", "contributor")
ITEMS = ("item", "task", "question", "unit", "hit", "", "example", "subject", "image", "photo", "file", "url", "text")

SHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!", "#error!"}
MISSING = SHEET_ERRORS | {"", "na", "n/a", "n.a.", "<na>", "nan", "null", "none", "missing", "?", ".", "\\n"}
MISSING |= {"-", "--", "\N{EN DASH}", "\N{EM DASH}"}

_VOTER = re.compile(rf"(?i)\s*({'|'.join(ANNOTATORS)}|vote|annotation|ann|reviewer|expert)(\b|\d|_)")
_ID = re.compile(
    r"(?i:(.*[\W_])?(ids?|uuid|guid|hash)|id[\W_].*|index|idx|row([\W_]?(no|num|number))?|no\.|nr\.?|#|unnamed: ?\d.*)"
    r"|.*[a-z]I[dD]"
)


def spelling_key(name: object) -> str:
    """The form in which two spellings of one name are equal."""
    return unicodedata.normalize("NFC", str(name)).strip().lower()


def value_key(value: object) -> str:
    """The same for a cell, in which a spreadsheet may have turned 1 into 1.0 or 1,0."""
    key = unicodedata.normalize("NFKC", str(value)).strip().lower().replace("\N{MINUS SIGN}", "-")
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", key)


def are_whole_numbers(keys: Iterable[str]) -> bool:
    return all(key.removeprefix("-").isdecimal() or key in MISSING for key in keys)


def bare(name: str) -> str:
    """A name without case, spaces and punctuation, to look up among the usual ones."""
    return "".join(filter(str.isalnum, name.lower()))


def names_a_rule(name: str) -> bool:
    """Snorkel's users call a rule a labelling function."""
    return bool(re.match(r"(?i)\s*(lf|rule)[\W_\d]", name))


def names_a_voter(name: str) -> bool:
    return bool(_VOTER.match(name)) or names_a_rule(name)


def names_an_id(name: str) -> bool:
    return bool(_ID.fullmatch(name))


def holds_wanted(row: Iterable[str], wanted: Sequence[str]) -> bool:
    """Whether a row has the columns in which the ``wanted`` names or paths start, or else a usual one of candidates."""
    if not wanted:
        return any(bare(cell) in names for cell in row for names in CANDIDATES)
    cells = set(map(spelling_key, row))
    return all(name in cells or name.partition(".")[0] in cells for name in map(spelling_key, wanted))


def free_name(name: str, taken: set[str]) -> str:
    """The first of ``name``, ``name_2``, ... whose key is not ``taken``. It is then added there."""
    free = name
    number = 1
    while spelling_key(free) in taken:
        number += 1
        free = f"{name}_{number}"
    taken.add(spelling_key(free))
    return free


def stem(name: object) -> str:
    """A column's name without the number that :func:`free_name` adds."""
    return re.sub(r"_\d+$", "", spelling_key(name).replace(" ", "_"))
