"""Generators whose false candidates depend on the class or on the example."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pllkit._backend import Array, to_numpy
from pllkit._checks import check_labelled_probs, check_labels, check_number, first_few
from pllkit.candidates import CandidateSet, Ints, as_list
from pllkit.corruption._draw import Mask, Seed, by_blocks, generator, mark


def _join_with(truth: Ints, num_classes: int, chances: Callable[[slice], NDArray[Any]], seed: Seed) -> CandidateSet:
    """Keep the true label, and add each other one with its own chance."""
    rng = generator(seed)

    def draw(block: slice) -> Mask:
        return mark(rng.random((len(truth[block]), num_classes)) < chances(block), truth[block])

    return by_blocks(len(truth), num_classes, draw)


def class_dependent(labels: Array, transition: Array, *, seed: Seed) -> CandidateSet:
    r"""Keep the true label :math:`y`, and add each wrong one with a probability that depends on it.

    .. math:: P(j \in S \mid y) = T_{yj}

    Args:
        labels: Class ids, shape ``[N]``.
        transition: :math:`T`, shape ``[K, K]``, in [0, 1]. Rows need not sum to 1. The diagonal is taken as 1.
        seed: An int or a generator.

    References:
        Wen et al., "Leveraged Weighted Loss for Partial Label Learning", ICML 2021.

    Example:
        >>> class_dependent([0, 2], np.roll(np.eye(3), 1, axis=1), seed=0).to_lists()  # always the next class
        [[0, 1], [0, 2]]
    """
    table = to_numpy(transition)
    if table.ndim != 2 or table.shape[0] != table.shape[1]:
        raise ValueError(f"transition must be square, [K, K], got shape {list(table.shape)}.")
    bad = np.flatnonzero(~((table >= 0) & (table <= 1)).all(1))
    if bad.size:
        raise ValueError(f"transition must hold probabilities in [0, 1], but rows {first_few(bad)} do not.")
    truth = check_labels("labels", labels, len(table))
    return _join_with(truth, len(table), lambda block: table[truth[block]], seed)


def _group_of_each_class(groups: Any) -> NDArray[Any]:
    entries = as_list("groups", groups.values() if isinstance(groups, Mapping) else groups)
    if not entries:
        raise ValueError("groups is empty.")
    if not isinstance(groups, Mapping) and all(np.isscalar(entry) for entry in entries):
        return np.unique(entries, return_inverse=True)[1]
    members = [as_list("each group", entry) for entry in entries]
    classes = [class_id for group in members for class_id in group]
    if set(classes) != set(range(len(classes))):
        raise ValueError(f"groups must hold each class id from 0 to K - 1 once, got {first_few(classes, 10)}.")
    return np.repeat(np.arange(len(members)), [len(group) for group in members])[np.argsort(classes)]


def hierarchical(labels: Array, groups: Any, *, flip_rate: float, seed: Seed) -> CandidateSet:
    r"""Keep the true label :math:`y`, and add each other class of its group with probability :math:`q`.

    .. math:: P(j \in S \mid y) = q \, [\mathrm{group}(j) = \mathrm{group}(y)]

    Args:
        labels: Class ids, shape ``[N]``.
        groups: The class ids of each group, as lists or a mapping to lists; or the group of each class, ``[K]``.
        flip_rate: :math:`q`.
        seed: An int or a generator.

    References:
        Wang et al., "PiCO: Contrastive Label Disambiguation for Partial Label Learning", ICLR 2022.

    Example:
        >>> hierarchical([0, 2], {"pet": [0, 1], "wild": [2]}, flip_rate=1.0, seed=0).to_lists()
        [[0, 1], [2]]
    """
    group, rate = _group_of_each_class(groups), check_number("flip_rate", flip_rate, 0, 1, "[]")
    truth = check_labels("labels", labels, len(group))
    return _join_with(truth, len(group), lambda block: rate * (group[truth[block], None] == group), seed)


def flip_probability(probs: NDArray[Any], truth: Ints, rate: float) -> NDArray[np.float64]:
    """Each wrong label's chance of joining under :func:`instance_dependent`."""
    wrong = probs.astype(np.float64)
    wrong[np.arange(len(wrong)), truth] = 0
    total = wrong.sum(1, keepdims=True)
    chances: NDArray[np.float64] = np.minimum(1, rate * wrong.shape[1] * (wrong / np.where(total > 0, total, 1)))
    return chances


def instance_dependent(labels: Array, probs: Array, *, rate: float, seed: Seed) -> CandidateSet:
    r"""Keep the true label :math:`y`, and add the wrong ones that a model trained on clean labels confuses with it.

    .. math:: P(j \in S) = \min\Big(1,\ \text{rate} \cdot K \, p_j \Big/ \sum_{k \ne y} p_k\Big)

    The sharper the model, the smaller the sets, so report their mean size. A row whose wrong labels all have
    probability 0 stays a singleton.

    Args:
        labels: Class ids, shape ``[N]``.
        probs: That model's probabilities :math:`p`, shape ``[N, K]``.
        rate: VALEN uses 0.4. Later work uses 0.9 to 1 for ten classes, and 0.03 to 0.1 for 37 to 200.
        seed: An int or a generator.

    References:
        Xu et al., "Instance-Dependent Partial Label Learning", NeurIPS 2021.

    Example:
        >>> instance_dependent([0, 0], [[0.9, 0.0, 0.1], [1.0, 0.0, 0.0]], rate=0.4, seed=0).to_lists()
        [[0, 2], [0]]
    """
    check_number("rate", rate)
    table, truth = check_labelled_probs(probs, labels)
    return _join_with(truth, table.shape[1], lambda block: flip_probability(table[block], truth[block], rate), seed)
