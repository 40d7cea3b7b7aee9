"""What each encoder of texts is worth: its proposals, and a logistic regression on its vectors with true labels.

Usage: python benchmarks/encoders.py FOLDER [ENCODER ...]

FOLDER holds NAME.train.csv and NAME.test.csv, with the columns ``text`` and ``truth``. The last row of each set is a
logistic regression on scikit-learn's own sparse tf-idf of words.
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from pllkit.encoders import TextEncoder, propose


def main(folder, *names):
    print("| set | encoder | first candidate | any candidate | logistic regression |\n|---|---|---|---|---|")
    for path in sorted(Path(folder).glob("*.train.csv")):
        title = path.name.removesuffix(".train.csv")
        train, test = pd.read_csv(path), pd.read_csv(path.with_name(f"{title}.test.csv"))
        classes = sorted(set(train.truth))

        def score(features, test_features, train=train, test=test):
            model = LogisticRegression(C=10, max_iter=300).fit(features, train.truth)
            return f"{100 * model.score(test_features, test.truth):.1f}"

        for name in names or ("sentence-transformers/all-MiniLM-L6-v2", "tfidf"):
            encoder, cells = TextEncoder(name), []
            for top in (1, None):
                sets = propose(train.text, classes, top=top, encoder=encoder).candidates.to_lists()
                right = [len(row) < len(classes) and truth in row for row, truth in zip(sets, train.truth, strict=True)]
                cells.append(f"{100 * sum(right) / len(right):.1f}")
            cells.append(score(encoder.encode(train.text), encoder.encode(test.text)))
            print(f"| {title} | {name} | {' | '.join(cells)} |", flush=True)
        words = TfidfVectorizer(sublinear_tf=True)
        print(f"| {title} | sparse words | | | {score(words.fit_transform(train.text), words.transform(test.text))} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
