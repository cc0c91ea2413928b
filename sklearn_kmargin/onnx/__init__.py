"""Export to ONNX through skl2onnx, which the ``onnx`` extra installs."""

__all__ = ["register_converters"]


def register_converters() -> None:
    """Teach skl2onnx the machines, drop-ins, searches, cells and self-tuning estimators.

    After this call, its ``to_onnx`` and ``convert_sklearn`` take them, alone or in a Pipeline,
    with ``target_opset`` 13 or later. Calling it again does no harm.

    Raises
    ------
    ImportError
        If the ``onnx`` extra is not installed.

    Notes
    -----
    The graph computes in float64 whatever its input, so it is exact up to rounding. Results are
    float64 for float64 input, and otherwise float32.

    Outputs and the options ``zipmap``, ``raw_scores``, ``output_class_labels`` and ``nocl`` are
    those of scikit-learn's estimators. A classifier without probabilities is treated as its `SVC`
    is: it gives `decision_function` in their place, and no ``ZipMap``. That operator holds float32
    only, so pass ``options={"zipmap": False}`` for probabilities in float64. With two classes, a
    decision value d gives the columns (-d, d); but the drop-ins give (d, -d) without
    ``raw_scores``, as the originals do.

    A graph cannot raise errors, so check the rows first. One that `predict` would refuse for a NaN
    gets NaN scores, and a label that means nothing.

    A frame has one input for each column. For the self-tuning estimators, feed a missing number as
    NaN, a missing string as ``""``, and a time as seconds (from 1970, in UTC if it has a zone).

    Callable kernels and columns of free text cannot be exported, nor can cells that hold a Pipeline
    or another library's estimator. Intervals, prediction sets and posterior deviations are not part
    of the graph. See :doc:`/export` for scikit-learn's meta-estimators.

    Examples
    --------
    >>> from skl2onnx import to_onnx
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_kmargin import KernelMarginClassifier
    >>> from sklearn_kmargin.onnx import register_converters
    >>> register_converters()
    >>> X, y = load_iris(return_X_y=True)
    >>> model = KernelMarginClassifier(kernel="matern32", probability=True).fit(X, y)
    >>> exported = to_onnx(model, X, options={"zipmap": False})
    >>> [output.name for output in exported.graph.output]
    ['label', 'probabilities']
    """
    try:
        import skl2onnx  # noqa: F401
    except ModuleNotFoundError as error:  # an skl2onnx that is there but broken speaks for itself
        raise ImportError(
            'Exporting to ONNX needs onnx and skl2onnx: pip install "sklearn_kmargin[onnx]".'
        ) from error
    from ._converters import register

    register()
