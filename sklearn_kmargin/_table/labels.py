"""Labels of any type as text, and the known label that another spelling stands for."""

import datetime
import re
import unicodedata
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from .._utils.arrays import Floats, Indices
from .dates import parsed_date
from .numbers import TRUTH_VALUES
from .tables import Entries, is_missing

_WHOLE = re.compile(r"\+?(-?)0*(\d+)(\.0*)?")
_DECIMAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_LARGEST_SINGLE = 3e38

_SIGN = r"[$€£¥₹]|[A-Z]{3} (?=\S*[.,])"
_DIGITS = r"\d{1,3}([,.'\s]\d{2,3})+([.,]\d+)?|\d*[.,]?\d+([eE][+-]?\d+)?"
_AMOUNT = re.compile(rf"[(+-]?({_SIGN})?\s?[+-]?({_DIGITS})\s?(?P<unit>[^\d\s)]{{0,4}})\)?")
_DATE = re.compile(
    r"\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\1\d{1,4}([ T].*)?|\d{4}-[01]\d"
    r"|(\d{1,2} [A-Za-z]{3,9}|[A-Za-z]{3,9} \d{1,2}),? \d{4}.*"
)
# With no more labels than this, little is lost by ignoring their order.
_FEW_LABELS, _FEW_DROPPED = 30, 5


class Labelled(NamedTuple):
    labels: Floats  # distinct strings, ascending
    places: Indices  # of each row's label; -1 where it is missing


def label_of(value: Any) -> str | None:
    if is_missing(value):
        return None
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, datetime.timedelta):
        value = value.total_seconds()
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    # A column of integers turns into floats as soon as one entry is missing.
    if isinstance(value, float | np.floating | Decimal) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_labels(entries: Entries) -> Labelled:
    values = entries.values
    if values.dtype.kind == "O":
        seen: dict[Any, int] = {}
        try:
            firsts = (seen.setdefault(value, len(seen)) for value in values)
            places, distinct = np.fromiter(firsts, np.int64, len(values)), list(seen)
        except TypeError:
            entries.forms()  # names the column that holds lists
            raise
    else:
        unique, places = np.unique(values, return_inverse=True)
        distinct = list(unique)
    texts = list(map(label_of, distinct))
    labels = sorted({text for text in texts if text is not None})
    ranks: dict[str | None, int] = {label: rank for rank, label in enumerate(labels)}
    return Labelled(np.array(labels, object), np.array([ranks.get(t, -1) for t in texts])[places])


def folded(label: str) -> str:
    """What remains of a label whatever its case, its spaces, or the type that it was read as."""
    text = " ".join(unicodedata.normalize("NFKC", label).casefold().split())
    if text in TRUTH_VALUES:
        return str(TRUTH_VALUES[text])
    if whole := _WHOLE.fullmatch(text):
        return "0" if whole[2] == "0" else whole[1] + whole[2]
    if _DECIMAL.fullmatch(text) and abs(number := float(text)) < _LARGEST_SINGLE:
        return str(int(number)) if number.is_integer() else repr(float(np.float32(number)))
    with suppress(ValueError):
        return parsed_date(text.upper()).isoformat()
    return text


def spellings(labels: Floats) -> tuple[Floats, Indices]:
    """The ascending folded labels, and the label that each stands for: -1 if there are several."""
    keys = list(map(folded, labels))
    counts, owners = Counter(keys), dict(zip(keys, range(len(keys)), strict=True))
    distinct = sorted(counts)
    places = [owners[key] if counts[key] == 1 else -1 for key in distinct]
    return np.array(distinct, object), np.array(places, np.int64)


def places_in(known: Floats, labels: Floats) -> Indices:
    """The place of each label among the ascending known ones, or -1."""
    if not len(known):
        return np.full(len(labels), -1)
    places = known.searchsorted(labels).clip(max=len(known) - 1)
    return np.where(known[places] == labels, places, -1)


def unread_form(labels: Floats, are_dropped: bool) -> str | None:
    """Whether these labels are "numbers" or "dates" in all but type, and lose by it."""
    if len(labels) <= (_FEW_DROPPED if are_dropped else _FEW_LABELS):
        return None
    sample = [label.strip() for label in labels[:: 1 + len(labels) // 500]]
    if np.mean([bool(_DATE.fullmatch(label)) for label in sample]) > 0.5:
        return "dates"
    amounts = [found for label in sample if (found := _AMOUNT.fullmatch(label))]
    # Many endings are those of codes, such as seats 12A to 12F.
    if 2 * len(amounts) <= len(sample) or len({found["unit"] for found in amounts}) > 3:
        return None
    whole = [found[0] for found in amounts if found[0].isdecimal()]
    if len(whole) < 0.9 * len(amounts):
        return "numbers"
    # Bare digits may as well be codes. But codes are padded, or equally long, or consecutive.
    if any(len(text) > 1 and text[0] == "0" for text in whole):
        return None
    has_placeholder = any(not re.search(r"\d", label) for label in labels)
    are_scattered = len(set(map(len, whole))) > 1 and max(map(float, whole)) > 10 * len(labels)
    return "numbers" if has_placeholder or (are_dropped and are_scattered) else None
