"""A paragraph for the methods section of a paper, with the works that it cites."""

from pllkit import __version__
from pllkit.candidates import Annotations
from pllkit.evaluation._resolve import Resolution

_WORKS = {
    "Cour et al. 2011": "Cour, Sapp and Taskar (2011). Learning from partial labels. JMLR 12, 1501-1536.",
    "Dawid and Skene 1979": "Dawid and Skene (1979). Maximum likelihood estimation of observer error-rates using the"
    " EM algorithm. Applied Statistics 28(1), 20-28.",
    "Dempster et al. 1977": "Dempster, Laird and Rubin (1977). Maximum likelihood from incomplete data via the EM"
    " algorithm. Journal of the Royal Statistical Society B 39(1), 1-38.",
    "Krippendorff 2004": "Krippendorff (2004). Content Analysis: An Introduction to Its Methodology, 2nd ed. Sage.",
    "Wilson 1927": "Wilson (1927). Probable inference, the law of succession, and statistical inference. JASA 22(158),"
    " 209-212.",
}


def methods_text(result: Resolution, annotations: Annotations | None) -> str:
    """The paragraph, and then a line for each work."""
    sentences = [*_data(result, annotations), *_model(result), *_checks(result)]
    paragraph = " ".join(sentences)
    return "\n".join([paragraph, *(work for name, work in _WORKS.items() if name in paragraph)])


def _data(result: Resolution, annotations: Annotations | None) -> list[str]:
    if annotations is None:
        given = "each with one or more candidate labels (Cour et al. 2011)"
    elif annotations.kind != "votes":
        given = "each with ranked guesses"
    else:
        given = f"with {annotations.counts().sum():,.0f} votes"
        if result.annotators is not None:
            voters = {"people": "annotators", "rules": "rules", "model": "models"}[result.source]
            given += f" from {(result.annotators['votes'] > 0).sum():,} {voters}"
    rows, classes = result.label_probs.shape
    sentences = [f"The data are {rows:,} items in {classes:,} classes, {given}."]
    if result.alpha is not None:
        sentences.append(f"Agreement was {result.alpha:.2f} by Krippendorff's alpha (Krippendorff 2004).")
    return sentences


def _model(result: Resolution) -> list[str]:
    inputs = "the given labels"
    if result.annotators is not None and result.source != "rules":
        inputs += ", each voter's confusions (Dawid and Skene 1979)"
    if result.model is not None:
        inputs += " and held-out predictions from the items' features"
    sentences = [
        f"One label an item was inferred with pllkit {__version__} (seed {result.seed}), by expectation maximisation"
        f" (Dempster et al. 1977) over {inputs}."
    ]
    if (changes := result.changes) is not None:
        sentences.append(
            f"Of the {changes.unchecked:,} unchecked labels, {len(changes.rows):,} differ from {changes.against}."
        )
    return sentences


def _checks(result: Resolution) -> list[str]:
    checked = int(result.answered.sum())
    sentences = []
    if checked:
        sentences.append(f"{checked:,} items were checked, {result.drawn:,} of them drawn at random.")
    if result.unsure:
        sentences.append(f"Another {len(result.unsure):,} could not be decided, and count as unchecked.")
    if result.answered.all():
        return sentences
    if result.accuracy_interval is None:
        return [*sentences, "The accuracy of the unchecked labels was not measured."]
    low, high = result.accuracy_interval
    sentences.append(
        f"An estimated {result.estimated_accuracy:.1%} of the unchecked labels are right (95% interval {low:.1%} to"
        f" {high:.1%}; Wilson 1927). Each random item was scored by a fit that had not seen its answer."
    )
    return sentences
