from typing import Any

from .. import _table


def as_table(X: Any) -> Any:
    return _table.as_table(X).native
