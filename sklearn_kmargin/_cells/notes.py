"""The clones' warnings: held back on whichever thread they arise, and reported once."""

import re
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from .._utils.checks import Note, note_sink, warn


class _Listener:
    """The warnings module's state is process-wide, so all threads that record share one hook."""

    def __init__(self) -> None:
        self._lock, self._n_users, self._undo = threading.Lock(), 0, ExitStack()
        self._show_elsewhere = warnings.showwarning

    def _show(self, message: Warning | str, category: type[Warning], *place: Any) -> None:
        if (notes := note_sink.get()) is None:
            self._show_elsewhere(message, category, *place)
        else:
            notes.append((str(message), category))

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_users:
                self._undo.enter_context(warnings.catch_warnings())
            self._n_users += 1
            # Another library's catch_warnings may have begun or ended since the first user came.
            warnings.simplefilter("always")
            if warnings.showwarning != self._show:
                self._show_elsewhere = warnings.showwarning
                warnings.showwarning = self._show  # type: ignore[assignment]

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._n_users -= 1
            if not self._n_users:
                self._undo.close()


_listener = _Listener()


@contextmanager
def recorded_warnings() -> Iterator[list[Note]]:
    """Hold back the warnings of this thread, and of the jobs that it runs side by side."""
    notes: list[Note] = []
    token = note_sink.set(notes)
    try:
        with _listener:
            yield notes
    finally:
        note_sink.reset(token)


def is_about_copies(note: Note) -> bool:
    return "of the rows are copies" in note[0]


def warn_once_each(notes: Sequence[Note], n_cells: int) -> None:
    """One warning for all those that differ only in their numbers."""
    alike: dict[Note, list[str]] = defaultdict(list)
    for message, category in notes:
        alike[re.sub(r"\d[\d.e+-]*", "", message), category].append(message)
    for (_, category), messages in alike.items():
        count = f" (Warnings like this: {len(messages)}, from {n_cells} cells.)"
        warn(messages[0] + (count if n_cells > 1 else ""), category)
