"""The one place that imports matplotlib."""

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
