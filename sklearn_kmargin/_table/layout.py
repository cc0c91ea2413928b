"""Which encoded columns a table gets, within a budget, and how to compute them."""

import math
from collections import defaultdict
from typing import NamedTuple, TypeAlias

import numpy as np

from .._utils.arrays import Floats, Indices, spaced
from .categories import Category, directions, log_frequencies, unit_counts, with_labels
from .dates import cycles_in
from .folds import Supervision
from .hashing import content_order
from .jumps import find_jumps
from .numbers import sampled, varies
from .reading import Reading
from .scaling import MOST_STEPS, bent_warp, knots, straight_warp
from .words import Text, vocabulary

# For each way to compute columns from numbers, arrays with an entry for each such column. All have
# "input" and "output", the positions in the table and in the result.
Formulas: TypeAlias = dict[str, dict[str, Floats]]

# Steps, levels and words may each take so many columns, and on long tables so many entries.
_COLUMNS, _ENTRIES = 384, 2**24
_MOST_WORDS = 128
# A label has an axis if one row in so many has it. Long tables still have room for so many axes.
AXIS_ROWS, _FEWEST_AXES = 128, 64
# The columns that a category's other labels share, and the most that its targets get.
_SHARED_COLUMNS = 8, 24
# A category with more labels than these gets mean targets, and frequencies.
_MEAN_LABELS, _FREQUENCY_LABELS = 8, 64
# A text also counts as a category if so many of its rows are repeated word for word.
_REPEATED_SHARE = 0.2
LINEAR_ONLY = "step", "harmonic", "word"


class Output(NamedTuple):
    """One encoded column. Those that agree in the first three fields share their scales."""

    source: int
    kind: str
    part: str  # such as a date's weekday
    suffix: str  # of its name


class Encoding(NamedTuple):
    outputs: list[Output]
    formulas: Formulas
    categories: list[Category]
    texts: list[Text]


class _Planner:
    """Collects the encoded columns. Those of the joint kernel are numbered first, in `finish`."""

    def __init__(self, reading: Reading, supervision: Supervision | None) -> None:
        self.reading, self.supervision = reading, supervision
        self.outputs: list[Output] = []
        self.formulas: dict[str, list[dict[str, float]]] = defaultdict(list)
        self.categories: list[Category] = []
        self.texts: list[Text] = []

    def new(self, source: int, kind: str, suffixes: list[str], part: str = "") -> Indices:
        start = len(self.outputs)
        self.outputs += [Output(source, kind, part, suffix) for suffix in suffixes]
        return np.arange(start, len(self.outputs))

    def formula(self, way: str, source: int, output: Indices, **terms: float) -> None:
        self.formulas[way].append({"input": source, "output": output[0], **terms})

    def add_number(self, position: int, n_steps: int, thresholds: list[float]) -> None:
        """The column as it is, and a skewed one bent as well: the tuning chooses between the two.

        A missing value becomes the mean, and sets a flag that has a scale of its own.
        """
        values = np.sort(sampled(self.reading.column(position)))
        if np.isnan(values[-1]):
            self.formula("missing", position, self.new(position, "missing", ["_missing"]))
            values = values[~np.isnan(values)]
        if not varies(values):
            return
        warps = {"number": straight_warp(values), "bent": bent_warp(values)}
        share = math.sqrt(0.5) if warps["bent"] else 1.0  # together the two count as one column
        for kind, warp in warps.items():
            if warp:
                output = self.new(position, kind, ["_bent" if kind == "bent" else ""])
                terms = warp._replace(factor=share * warp.factor)._asdict()
                self.formula(kind, position, output, **terms)
        ends, sample = knots(values, max(n_steps, 1)), values[spaced(len(values), 1000)]
        for index in range(len(ends) - 1) if len(ends) > 2 else ():
            low, high = ends[index : index + 2]
            fill = np.mean((sample.clip(low, high) - low) / (high - low))
            output = self.new(position, "step", [f"_step{index}"])
            self.formula("step", position, output, low=low, high=high, fill=fill)
        for index, threshold in enumerate(thresholds):
            output = self.new(position, "jump", [f"_jump{index}"])
            fill = float(np.mean(sample > threshold))
            self.formula("jump", position, output, threshold=threshold, fill=fill)
        if self.reading.kinds[position] == "date":
            self.add_calendar(position, values)

    def add_calendar(self, position: int, seconds: Floats) -> None:
        for cycle in cycles_in(seconds):
            for order in range(1, cycle.n_harmonics + 1):
                for wave, shift in (("sin", 0.0), ("cos", 0.25)):
                    kind = "harmonic" if order > 1 else "cycle"
                    output = self.new(position, kind, [f"_{cycle.name}_{wave}{order}"], cycle.name)
                    terms = {"tick": cycle.tick, "period": cycle.period, "order": order}
                    self.formula("wave", position, output, shift=shift, **terms)

    def add_category(self, position: int, counts: Indices, least: float, n_shared: int) -> None:
        """Labels with a count of 0 are left out, and those above `least` get an axis."""
        is_kept, places = counts > 0, self.reading.places(position)
        labels, counts = self.reading.labels[position][is_kept], counts[is_kept]
        places = np.append(np.where(is_kept, is_kept.cumsum() - 1, -1), -1)[places]
        has_axis = (counts > least) | (np.sum(counts <= least) <= n_shared)
        axes = np.full(len(labels) + 1, -1)
        axes[:-1][has_axis] = self.new(position, "level", [f"_{t}" for t in labels[has_axis]])
        code = np.zeros((len(axes), 0 if has_axis.all() else n_shared))
        code[:-1][~has_axis] = directions(int(np.sum(~has_axis)), code.shape[1])
        frequency, n_means = np.zeros((len(axes), 0)), 0
        if self.supervision and self.supervision.leave_out.kind != "time":
            n_means = min(self.supervision.Y.shape[1], n_shared) * (len(labels) > _MEAN_LABELS)
            if len(labels) > _FREQUENCY_LABELS:
                units = unit_counts(places, len(labels), self.supervision.leave_out)
                frequency = log_frequencies(units, places)
        category: Category = {"input": position, "axes": axes}
        lookups = {"code": code, "mean": np.zeros((len(axes), n_means)), "frequency": frequency}
        for name, values in lookups.items():
            names = [f"__{name}{index}" for index in range(values.shape[1])]
            outputs = self.new(position, "level" if name == "code" else name, names)
            category |= {name: values, f"{name}_outputs": outputs}
        self.categories.append(with_labels(category, labels, places))

    def add_text(self, position: int, counts: Indices, n_words: int, n_shared: int) -> None:
        text = vocabulary(self.reading.labels[position][counts > 0], n_words)
        n_means = min(self.supervision.Y.shape[1], n_shared) if self.supervision else 0
        words = [f"__word_{word}" for word in text["words"][text["common"]]]
        means = [f"__words_mean{index}" for index in range(n_means)]
        text |= {"input": position, "slopes": np.zeros((len(text["words"]), n_means))}
        text["word_outputs"] = self.new(position, "word", words)
        text["mean_outputs"] = self.new(position, "mean", means, "words")
        self.texts.append(text)

    def finish(self) -> Encoding:
        if all(output.kind in LINEAR_ONLY for output in self.outputs):
            self.new(0, "number", ["_constant"])  # a machine needs a column; this one stays 0
        order = np.argsort([output.kind in LINEAR_ONLY for output in self.outputs], kind="stable")
        moved = np.append(np.argsort(order), -1)
        formulas = {
            way: {term: np.array([row[term] for row in rows]) for term in rows[0]}
            for way, rows in self.formulas.items()
        }
        for part in (*formulas.values(), *self.categories, *self.texts):
            for key in part:
                if key in ("output", "axes") or key.endswith("_outputs"):
                    part[key] = moved[part[key]]
        return Encoding([self.outputs[i] for i in order], formulas, self.categories, self.texts)


def lay_out(reading: Reading, supervision: Supervision | None) -> Encoding:
    """The encoded columns for these rows. Those that need targets are not yet learnt."""
    n_rows, used, planner = len(reading.rows), reading.used, _Planner(reading, supervision)
    budget = min(_COLUMNS, _ENTRIES // n_rows)
    counts = {j: reading.counts(j) for j in used if j in reading.labels}
    texts = [j for j in counts if reading.kinds[j] == "text"]
    levels = {j: each * (each > 1) if j in texts else each for j, each in counts.items()}
    fewest = _REPEATED_SHARE * n_rows
    levels = {j: each for j, each in levels.items() if each.sum() > fewest * (j in texts)}
    # The commonest labels of all categories get the axes.
    ranked = np.sort(np.concatenate([[0], *levels.values()]))[::-1]
    least = max(n_rows / AXIS_ROWS, ranked[min(max(budget, _FEWEST_AXES), len(ranked) - 1)])
    n_shared = int(np.clip(budget // max(1, len(levels)), *_SHARED_COLUMNS))
    n_steps = min(MOST_STEPS, budget // max(1, len(used) - len(counts)))

    ordered = _ordered(reading, supervision)
    numbers = [position for position in ordered if position not in counts]
    jumps = find_jumps(reading, numbers, supervision) if supervision else []
    for position in ordered:
        if position in levels:
            planner.add_category(position, levels[position], least, n_shared)
        if position in texts:
            n_words = min(budget, _MOST_WORDS) // len(texts)
            planner.add_text(position, counts[position], n_words, n_shared)
        if position not in counts:
            planner.add_number(position, n_steps, [at for j, at in jumps if j == position])
    return planner.finish()


def _ordered(reading: Reading, supervision: Supervision | None) -> list[int]:
    """The columns in use. Merged rows have a fixed order, so a sample of them will do."""
    used, rows = reading.used, spaced(len(reading.rows), 2000)
    sample = reading.take(rows)
    y = supervision.Y[rows].round(9) if supervision else np.zeros((len(sample.rows), 0))
    names = [reading.name(position) for position in used]
    order = content_order(map(sample.column, used), y, np.ones(len(y)), names)
    return [used[index] for index in order]
