"""The linear kernel on generated documents, against LIBLINEAR at the same cost and C."""

from functools import partial

import numpy as np
from measure import main, print_row, race
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from sklearn_kmargin import KernelMarginClassifier


def documents(n, n_words, length=80):
    """TF-IDF rows of words that follow Zipf's law, and noisy labels from a linear rule."""
    rng, chance = np.random.default_rng(0), 1 / np.arange(10, n_words + 10)
    words = rng.choice(n_words, n * length, p=chance / chance.sum())
    counts = sparse.csr_matrix((np.ones(n * length), (np.arange(n).repeat(length), words)))
    X = TfidfTransformer().fit_transform(counts)
    score = X @ rng.normal(size=X.shape[1])
    return X, np.sign(score - np.quantile(score, 0.6) + 0.3 * rng.normal(size=n))


def compare(n, n_words):
    print_row("cost", "C", "ours s", "ours over LIBLINEAR: time", "objective")
    X, y = documents(n, n_words)
    for loss in ("hinge", "squared_hinge", "log_loss"):
        for C in (0.1, 1.0, 10.0):
            ours = KernelMarginClassifier(1 / C, loss=loss, kernel="linear")
            theirs = LinearSVC(C=C, loss=loss, max_iter=10**5)
            if loss == "log_loss":
                theirs = LogisticRegression(C=C, solver="liblinear")
            times, _ = race({model: partial(model.fit, X, y) for model in (ours, theirs)})
            own, other = (
                (m.coef_**2).sum() / 2 + C * ours.loss_.value(y, m.decision_function(X)).sum()
                for m in (ours, theirs)
            )
            print_row(loss, C, times[ours], times[ours] / times[theirs], f"{own / other:.5f}")


def tall(folder):
    """10,000 documents of 5,000 words"""
    compare(10_000, 5_000)


def wide(folder):
    """20,000 documents of 100,000 words"""
    compare(20_000, 100_000)


if __name__ == "__main__":
    main(__doc__, {"tall": tall, "wide": wide})
