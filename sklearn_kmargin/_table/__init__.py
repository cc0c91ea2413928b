"""A raw table in, encoded rows out. Nothing here knows of a machine, or writes to the table.

`tables` hides the container, and `numbers`, `dates` and `labels` read one column's entries.
`reading` decides what each column is, and `merging` finds the distinct rows. `layout` chooses the
encoded columns, with `scaling`, `categories` and `words`, and `encoder` computes them.
"""

from .encoder import TableEncoder, encode, times_of
from .merging import Merged, merge_rows
from .reading import FEWEST_STRETCHES, Reading, read_table
from .retraining import encode_again, read_again
from .tables import Table, as_table

__all__ = [
    "FEWEST_STRETCHES",
    "Merged",
    "Reading",
    "Table",
    "TableEncoder",
    "as_table",
    "encode",
    "encode_again",
    "merge_rows",
    "read_again",
    "read_table",
    "times_of",
]
