"""What an estimator requests under metadata routing, unless it is told otherwise."""

from typing import Any

from sklearn.utils import metadata_routing

# From 1.10 on, scikit-learn's own estimators request sample_weight. This mixin does so for ours.
RequestsWeights: Any = getattr(metadata_routing, "AutoRequestMixin", type("NoRequests", (), {}))
