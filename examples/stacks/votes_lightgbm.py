"""LightGBM on a crowd's votes. Trees learn their own rows by heart, so the updater gets held-out predictions."""

import argparse

import crowd
import numpy as np
from lightgbm import LGBMClassifier
from sklearn.model_selection import cross_val_predict

from pllkit import LabelUpdater


def over_all_classes(probs, labels, votes):
    """The trees have no column for a class that is no row's label."""
    widened = np.zeros((len(probs), len(votes.classes)))
    widened[:, np.unique(labels)] = probs
    return widened


def main(argv=None):
    flags = argparse.ArgumentParser(description=__doc__)
    flags.add_argument("--rounds", type=int, default=3)
    flags.add_argument("--seed", type=int, default=0)
    args = flags.parse_args(argv)
    x, votes, test_x, test_labels = crowd.make(args.seed)
    trees = LGBMClassifier(n_estimators=30, num_leaves=8, n_jobs=1, random_state=args.seed, verbose=-1)

    updater = LabelUpdater(votes, source="people")
    for _ in range(args.rounds):
        labels, weights = np.argmax(updater.targets, 1), np.max(updater.targets, 1)
        probs = cross_val_predict(trees, x, labels, cv=3, method="predict_proba", params={"sample_weight": weights})
        print(updater.step(over_all_classes(probs, labels, votes)))
    labels = np.argmax(updater.targets, 1)
    trees.fit(x, labels, sample_weight=np.max(updater.targets, 1))
    return crowd.score(over_all_classes(trees.predict_proba(test_x), labels, votes), test_labels)


if __name__ == "__main__":
    main()
