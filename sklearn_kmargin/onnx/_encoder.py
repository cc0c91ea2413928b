"""A TableEncoder as a graph. Times come as seconds, and labels as strings or as numbers."""

import datetime
from contextlib import suppress

import numpy as np

from .._table import TableEncoder
from .._table.categories import LOOKUPS, Category, recognised
from .._table.dates import clock_changes, parsed_date
from .._table.formulas import Terms, formula
from .._table.labels import label_of
from .._table.scaling import LIMIT
from .._utils.arrays import Floats, Indices
from ._graph import FLOAT, Tensor
from ._tables import Inputs


def encoded(inputs: Inputs, encoder: TableEncoder) -> Tensor:
    """As `TableEncoder.transform`."""
    state, names = vars(encoder), getattr(encoder, "feature_names_in_", None)
    if state["_sparse_scales_"] is not None:
        x = inputs.numbers(encoder.sources_)
        return x.is_nan().where(0.0, (x / state["_sparse_scales_"]).clip(-LIMIT, LIMIT))
    if texts := [text["input"] for text in state["_texts_"]]:
        listed = ", ".join(repr(j if names is None else names[j]) for j in sorted(texts))
        raise NotImplementedError(
            f"Column {listed} of X holds free text, whose words cannot be exported to ONNX. Fit "
            "without it, or name it in categorical_features."
        )
    parts: list[tuple[Indices, Tensor]] = []
    if formulas := state["_formulas_"]:
        used = np.unique(np.concatenate([terms["input"] for terms in formulas.values()]))
        x = inputs.numbers(used)
        for position, zone in state["_schema_"]["zones"].items():
            if zone is not None and position in used:
                utc, (moments, offsets) = x.take([used.searchsorted(position)]), clock_changes(zone)
                x = x + utc.rank_among(moments).pick(offsets) * (used == position).astype(
                    np.float64
                )
        for way, terms in formulas.items():
            values = x.take(used.searchsorted(terms["input"]))
            parts.append((terms["output"], _computed(way, values, terms)))
    for category in state["_categories_"]:
        parts += _looked_up(_places(inputs, category), category)
    if not parts:
        return inputs.zeros()
    order = np.concatenate([outputs for outputs, _ in parts]).argsort()
    return parts[0][1].graph.join([values for _, values in parts]).take(order)


def _computed(way: str, x: Tensor, terms: Terms) -> Tensor:
    """As `_table.formulas.computed`."""
    if way == "missing":
        return x.is_nan().cast()
    terms = {name: values.astype(np.float64) for name, values in terms.items()}
    return x.is_nan().where(terms.get("fill", 0.0), formula(way, x, terms, Tensor))


def _looked_up(places: Tensor, category: Category) -> list[tuple[Indices, Tensor]]:
    places = places.reshape(-1)
    parts = [
        (outputs, places.pick(category[name]))
        for name in LOOKUPS
        if len(outputs := category[f"{name}_outputs"])
    ]
    if len(axes := np.unique(category["axes"])[1:]):
        ones = places.pick(category["axes"]).unsqueeze(1).op("Equal", axes).cast()
        # After a warm start, new labels may have their codes in the columns of the axes.
        is_shared = np.array_equal(axes, category["code_outputs"])
        parts.append((axes, ones + parts.pop(0)[1] if is_shared else ones))
    return parts


def _places(inputs: Inputs, category: Category) -> Tensor:
    """The place of each row's label, or the number of labels if it is none of them."""
    labels, column = category["labels"], category["input"]
    if not inputs.is_text(column) and (keys := _numbers_of(category["keys"])):
        values = inputs.numbers([column])
        # A label that is unseen as it is may be a known one that float32 has rounded.
        rounded = values.floor().op("Equal", values).where(values, values.cast(FLOAT).cast())
        owners = {key: category["key_places"][place] for key, place in keys.items()}
        exact = {x: at for x, at in _numbers_of(labels).items() if label_of(x) == labels[at]}
        places = _found(values, exact, len(labels))
        return (places < len(labels)).where(places, _found(rounded, owners, len(labels)))
    # A graph cannot fold a string, so it lists the spellings that are most likely to come.
    forms = {form(label) for label in labels for form in (str, str.upper, str.lower, str.title)}
    forms = {*forms, *map(str.strip, forms), *category["keys"]}
    spellings = np.array(sorted({each for t in forms for each in (t, f" {t}", f"{t} ")}), object)
    owners_of_text = recognised(category, spellings)
    is_known, text = owners_of_text >= 0, inputs.text(column)
    places = text.graph.places(text, spellings[is_known])
    return places.pick(np.append(owners_of_text[is_known], len(labels)))


def _numbers_of(labels: Floats) -> dict[float, int]:
    """The numbers that labels stand for, with their places. Dates stand for their seconds."""
    numbers = {}
    for place, label in enumerate(labels):
        with suppress(ValueError):
            moment = parsed_date(label)
            numbers[moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()] = place
        with suppress(ValueError):
            numbers[float(label)] = place
    return {number: place for number, place in numbers.items() if np.isfinite(number)}


def _found(values: Tensor, owners: dict[float, int], default: int) -> Tensor:
    known = sorted(number for number, place in owners.items() if place >= 0)
    places = np.array([*(owners[number] for number in known), default], np.int64)
    return values.place_among(np.array(known)).pick(places)
