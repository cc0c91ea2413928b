"""The one place that imports matplotlib, and that hands it the user's own text."""

from collections.abc import Iterable
from typing import Any


def axes_or_new(ax: Any) -> Any:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs matplotlib, which comes with the plot extra: "
            "pip install 'sklearn_kmargin[plot]'."
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def as_typed(texts: Iterable[Any]) -> None:
    """Keep matplotlib from reading these Text artists as formulas."""
    for text in texts:
        text.set(parse_math=False, usetex=False)


def legend(ax: Any, artists: Iterable[Any], **style: Any) -> None:
    """The axes' own legend, plus those of `artists` whose leading underscore would hide them."""
    handles, _ = ax.get_legend_handles_labels()
    handles = list(dict.fromkeys([*artists, *handles]))
    texts = ax.legend(handles, ["x"] * len(handles), **style).get_texts()
    as_typed(texts)
    for text, handle in zip(texts, handles, strict=True):
        text.set_text(handle.get_label())
