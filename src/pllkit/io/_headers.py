"""What the names of columns usually mean, and which row of a sheet holds them."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from pllkit.io._limits import MAX_COLUMNS
from pllkit.io._request import ContentError, Request

HEAD_ROWS = 100

# In order of trust: a file with "candidates" and "label" keeps its true label in the second.
CANDIDATE_NAMES = (
    {
        "candidates", "candidate", "candidatelabels", "candidatelabel", "candidateset", "candidatesets",
        "candidateclasses", "partiallabels", "partiallabel", "partialtarget", "partialtargets", "plabels", "ptarget",
        "possiblelabels", "labelset",
    },
    {"labels", "votes", "weaklabels", "annotatorlabels"},
    {"tags", "choices", "classes", "annotations", "categories"},
    {"labelcounter", "labelcounts", "votecounts"},
)  # fmt: skip
TRUTH_NAMES = {
    "truth", "truelabel", "truelabels", "trueclass", "truetarget", "groundtruth", "gold", "goldlabel", "ytrue",
    "cleanlabel", "correctlabel", "goldanswer", "trueanswer", "correctanswer",
}  # fmt: skip
LABEL_NAMES = {"label", "class", "target", "y"}
VOTE_NAMES = {
    "votes", "annotations", "answers", "responses", "ratings", "judgments", "judgements", "weaklabels",
    "annotatorlabels", "crowdlabels", "workerlabels",
}  # fmt: skip
ANSWER_NAMES = {
    "label", "answer", "response", "vote", "choice", "annotation", "rating", "judgment", "judgement", "class",
    "category", "tag",
}  # fmt: skip

SCORE_WORD = re.compile(r"(?i:(?<![a-z])(?:score|prob(?:a|abilit(?:y|ie))?|conf(?:idence)?)s?(?![a-z]))")
# Beside votes, a model's answers, texts or images, these words describe the labelling and not the item.
ABOUT_LABELLING = re.compile(
    rf"{SCORE_WORD.pattern}|(?i:(?<![a-z])(?:logprobs?|logits?|gold(?:en)?|final|agreed|agreement|consensus|majority"
    r"|trust|status|tokens|latency|timestamp|(?:lead|work)[\W_]?time|time[\W_]?(?:spent|taken)"
    r"|(?:created|updated|started|submitted)[\W_]?at)(?![a-z]))"
)
_USUAL = set().union(*CANDIDATE_NAMES)
_HAS_NUMBER = re.compile(r"(?:^|\0)\s*[-+]?[.,]?\d[\d.,]*\s*(?:\0|$)")
_VOTER = re.compile(
    r"(vote|voter|annotator|annotation|ann|rater|worker|coder|judge|labell?er|reviewer|expert)(\b|\d|_)"
)
_ID = re.compile(
    r"(?i:(.*[\W_])?(ids?|uuid|guid)|id[\W_].*|index|idx|row([\W_]?(no|num|number))?|no\.|nr\.?|#)"
    r"|.*[a-z]I[dD]|(?i:unnamed: ?\d+.*)|__index_level_\d+__|level_0|"
)


def spelling_key(name: object) -> str:
    """The form in which two spellings of one name are equal."""
    return unicodedata.normalize("NFC", str(name)).strip().lower()


@lru_cache(maxsize=MAX_COLUMNS)  # every search for a role goes through all names
def bare(name: str) -> str:
    """A name without case, spaces and punctuation, to look up among the usual ones."""
    return re.sub(r"[\W_]+", "", spelling_key(name))


@lru_cache(maxsize=MAX_COLUMNS)
def stem(name: object) -> str:
    """A column's name without the number that the writer adds where the name is taken."""
    return re.sub(r"_\d+$", "", re.sub(r"[ -]", "_", spelling_key(name)))


def names_a_voter(name: str) -> bool:
    return bool(_VOTER.match(spelling_key(name)))


def names_a_rule(name: str) -> bool:
    """Snorkel's users call a rule a labelling function."""
    return bool(re.match(r"(lf|rule)[\W_\d]", spelling_key(name)))


def names_an_id(name: str) -> bool:
    """Whether a column numbers the rows. A column without a name does: pandas and R write their index so."""
    return bool(_ID.fullmatch(name.strip()))


def names_candidates(row: Sequence[str], request: Request) -> bool:
    """Whether a row holds the name of the candidates' column, as asked for or as usual."""
    if request.candidates:
        cells = set(map(spelling_key, row))
        return all(name in cells or name.partition(".")[0] in cells for name in map(spelling_key, request.candidates))
    return not _USUAL.isdisjoint(map(bare, row))


def filled(row: Sequence[str]) -> int:
    return sum(1 for cell in row if cell.strip())


def has_number(row: Sequence[str]) -> bool:
    return bool(_HAS_NUMBER.search("\0".join(row)))


def find_header(rows: Sequence[Sequence[str]], request: Request) -> int:
    """Return the place of the header among the first rows, below any title or export details."""
    counts = [filled(row) for row in rows]
    if not any(counts):
        raise ContentError("it is empty.")
    numeric = list(map(has_number, rows))
    last = len(rows) - 1 if request.candidates else counts.index(max(counts))  # a usual name may also be a value
    if max(counts) == 1:  # in a single column, a title is as full as the header
        last = min(max(last, 5), len(rows) - 1)
    named = [place for place in range(last + 1) if names_candidates(rows[place], request)]
    if named:
        return max(named, key=lambda place: counts[place] + (not rows[place][0].strip()))
    # The header is as full as the usual row, but for an unnamed index.
    usual = sorted(count for count in counts if count)[sum(map(bool, counts)) // 2]
    first = next(place for place, count in enumerate(counts) if count >= usual)
    above = max((place for place in range(first) if counts[place]), default=first)
    unnamed_index = counts[above] == usual - 1 and not rows[above][0].strip()
    return above if unnamed_index or (numeric[first] and not numeric[above] and 2 * counts[above] > usual) else first
