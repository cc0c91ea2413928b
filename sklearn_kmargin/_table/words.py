"""Free text, as TF-IDF weights of its commonest words and a linear model of all of them."""

import re
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import ridge_regression
from sklearn.preprocessing import normalize

from .._utils.arrays import Floats, Indices, Mask, Matrix
from .folds import Supervision
from .labels import places_in

# Arrays and plain values, as they are saved:
#   input, pattern             the column's position, and the regular expression of a word
#   words, idf                 the ascending vocabulary, and each word's weight
#   common, word_outputs       the places of the words that have an encoded column, and those
#   slopes                     the linear model, with a column for each target
#   mean_outputs               the encoded columns of its predictions
Text: TypeAlias = dict[str, Any]

# Chinese and Japanese are written without spaces, so there each character counts as a word.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+"
_PHRASE = re.compile(rf"[^\W\d]\S*\s+\S*\w|\w\S*\s+\S*[^\W\d]|[{_UNSPACED}]{{4}}")
_MOST_WORDS = 2**16
_FEWEST_TEXTS = 20


def is_free_text(labels: Floats) -> bool:
    """Whether many of these distinct labels are phrases, with words in common."""
    sample = labels[:: 1 + len(labels) // 2000]
    if len(sample) < _FEWEST_TEXTS or np.mean([bool(_PHRASE.search(t)) for t in sample]) < 1 / 3:
        return False
    counts = (CountVectorizer(token_pattern=_WORD, binary=True).fit_transform(sample)).sum(axis=0)
    # A word that all have, as in "row 1" and "row 2", says nothing.
    return bool(np.sum((counts > 1) & (counts < len(sample))) > 1)


def vocabulary(labels: Floats, n_common: int) -> Text:
    """Of these distinct texts."""
    vectorizer = TfidfVectorizer(token_pattern=_WORD, max_features=_MOST_WORDS)
    counts = np.bincount(vectorizer.fit_transform(labels).indices)
    common = np.sort(np.argsort(-counts, kind="stable")[: min(n_common, np.sum(counts > 1))])
    words = vectorizer.get_feature_names_out()
    return {"pattern": _WORD, "words": words, "idf": vectorizer.idf_, "common": common}


def tf_idf(text: Text, labels: Floats) -> Matrix:
    """A row of unit length for each label, and last an empty one."""
    # A vectorizer would index the whole vocabulary anew at each call, even for one row.
    analyze = CountVectorizer(token_pattern=text["pattern"]).build_analyzer()
    seen: dict[str, int] = {}
    found = [[seen.setdefault(word, len(seen)) for word in analyze(label)] for label in labels]
    columns = places_in(text["words"], np.array(list(seen), object))
    columns = columns[np.array([word for words in found for word in words], np.int64)]
    rows = np.arange(len(labels)).repeat([len(words) for words in found])[columns >= 0]
    shape = len(labels) + 1, len(text["words"])
    X = sparse.csr_array((np.ones(len(rows)), (rows, columns[columns >= 0])), shape=shape)
    X.data = (1 + np.log(X.data)) * text["idf"][X.indices]
    return normalize(X, copy=False)


def lone_share(X: Matrix, places: Indices) -> float:
    """The share of rows with no word that another has, and so of new rows with no known word."""
    is_shared = np.bincount(places % X.shape[0], minlength=X.shape[0]) @ (X > 0) > 1
    return float(np.mean((X @ is_shared)[places] == 0))


def word_columns(text: Text, X: Matrix) -> Floats:
    """From rows of `tf_idf`."""
    values = X[:, text["common"]].toarray()
    return values / np.linalg.norm(values, axis=1, keepdims=True).clip(min=1e-300)


def word_model(
    X: Matrix, places: Indices, n_targets: int, supervision: Supervision, in_turn: bool
) -> tuple[Floats, Floats]:
    """A ridge regression's slopes, and its values for the training rows, learnt without them.

    Rare words are too many to get a column each, yet together they can say the most.
    """
    X, Y, weight = X[places], supervision.widest_targets(n_targets), supervision.weight

    def slopes(rows: Mask) -> Floats:
        if not rows.any():
            return np.zeros((X.shape[1], n_targets))
        found = ridge_regression(X[rows], Y[rows], 1.0, sample_weight=weight[rows], tol=1e-6)
        return found.reshape(n_targets, -1).T.copy()

    values = np.empty_like(Y)
    for known, held in supervision.splits(in_turn):
        values[held] = X[held] @ slopes(known)
    return slopes(np.ones(len(Y), bool)), values
