"""Holding back warnings on whichever thread they arise, so that a caller can report them."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from .checks import Note, note_sink


class _WhileRecording(type):
    def __subclasscheck__(cls, other: type) -> bool:
        return note_sink.get() is not None


class RecordedWarning(Warning, metaclass=_WhileRecording):
    """A filter for this category matches all warnings that are being recorded, and no others."""


class _Listener:
    """The warnings module's state is process-wide, so its one hook lets other threads pass."""

    def __init__(self) -> None:
        self._lock, self._n_users = threading.Lock(), 0
        self._show_elsewhere = warnings.showwarning

    def _show(self, message: Warning | str, category: type[Warning], *place: Any) -> None:
        if (notes := note_sink.get()) is None:
            self._show_elsewhere(message, category, *place)
        else:
            notes.append((str(message), category))

    def __enter__(self) -> None:
        with self._lock:
            self._n_users += 1
            # Another library's catch_warnings may have begun or ended since the first user came.
            warnings.simplefilter("always", RecordedWarning)
            if warnings.showwarning != self._show:
                self._show_elsewhere = warnings.showwarning
                warnings.showwarning = self._show  # type: ignore[assignment]

    def __exit__(self, *error: object) -> None:
        # catch_warnings would also undo what other threads have set meanwhile.
        with self._lock:
            self._n_users -= 1
            if self._n_users:
                return
            filters: Any = warnings.filters
            with suppress(ValueError):
                filters.remove(("always", None, RecordedWarning, None, 0))
            if warnings.showwarning == self._show:
                warnings.showwarning = self._show_elsewhere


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
