"""Progress bars that cost nothing when they are off."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

# Call it once per step, with a status text or without.
Tick: TypeAlias = Callable[..., None]


def silent(status: str = "") -> None:
    """The tick of a bar that is off."""


@contextmanager
def progress(shown: object, title: str, unit: str, total: int | None = None) -> Iterator[Tick]:
    if not shown:
        yield silent
        return
    from tqdm.auto import tqdm  # slow to import

    with tqdm(desc=title, unit=f" {unit}", total=total) as bar:

        def tick(status: str = "") -> None:
            bar.set_postfix_str(status, refresh=False)
            bar.update()

        yield tick
