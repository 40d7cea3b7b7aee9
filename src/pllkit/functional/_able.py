"""ABLE: ambiguity-induced contrastive learning."""

from pllkit._backend import Array
from pllkit.functional._contrast import BASE_TEMPERATURE, contrast
from pllkit.functional._inputs import check_setting, read_constant, read_logits, read_outside
from pllkit.functional._sets import best_candidate


def able_contrast_loss(
    view_features: Array, logits: Array, mask: Array, confidence: Array, *, temperature: float = 0.07
) -> Array:
    r"""ABLE's contrastive term: pull each vector towards the examples whose pseudo-label is one of its candidates.

    .. math:: \ell_e = -\frac{\tau}{0.07} \sum_{b \ne e} \frac{w_{i(e), y_b}}{n_{y_b}} \log
        \frac{e^{e \cdot b / \tau}}{\sum_{a \ne e} e^{e \cdot a / \tau}}

    :math:`y_b` is the likeliest candidate of the example behind vector :math:`b`, and :math:`n_c` counts the
    examples of the batch with pseudo-label :math:`c`.

    Args:
        view_features: Unit vectors of each view, shape ``[V, ..., D]``. The paper has two views.
        logits: Unnormalised scores of the weak view, shape ``[..., K]``. They only pick the pseudo-labels.
        mask: True for each candidate, shape ``[..., K]``.
        confidence: :math:`w`, shape ``[..., K]``, as in PRODEN.
        temperature: :math:`\tau`.

    Returns:
        One loss per example, the mean over its views, shape ``[...]``.

    References:
        Xia et al., "Ambiguity-Induced Contrastive Learning for Instance-Dependent Partial Label Learning",
        IJCAI 2022. The authors' code reads :math:`w` by position in the batch; we read the example's own row.

    Example:
        >>> vectors, mask = np.stack([np.eye(2)] * 2), np.eye(2, dtype=bool)
        >>> able_contrast_loss(vectors, np.zeros((2, 2)), mask, np.eye(2), temperature=0.7).round(3)
        array([3.916, 3.916])
    """
    check_setting("temperature", temperature, ends="()")
    xp, features = read_logits(view_features, "view_features")
    logits = xp.cast(xp.constant(xp.asarray(logits, features)), features)
    if features.ndim < 2 or features.shape[1:-1] != logits.shape[:-1]:
        raise ValueError(
            f"view_features must have shape [V, ..., D], views first, got {list(features.shape)} for logits of shape"
            f" {list(logits.shape)}."
        )
    outside, views, num_classes = read_outside(xp, mask, logits), len(features), logits.shape[-1]
    labels = best_candidate(xp, logits, outside).reshape(-1, num_classes)
    believed = (read_constant(xp, "confidence", confidence, logits) * (1 - outside)).reshape(-1, num_classes)
    pairs = xp.matmul(believed, (labels / xp.clip(labels.sum(0), 1)).T)
    anchors = features.reshape(-1, features.shape[-1])
    weights = xp.concat([xp.concat([pairs] * views, 1)] * views, 0)
    weights = xp.fill_diagonal_(weights, 0.0)
    absent = xp.concat([xp.sum(labels)[:, 0] == 0] * views, 0)
    losses = contrast(xp, anchors, xp.constant(anchors)[:0], absent, weights, temperature)
    return losses.reshape(features.shape[:-1]).sum(0) * (temperature / BASE_TEMPERATURE / views)
