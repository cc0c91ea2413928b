"""Pieces that run on workers and say where and how they ran. Workers import this module."""

import os
from pathlib import Path

from joblib import effective_n_jobs
from threadpoolctl import threadpool_limits

from sklearn_kmargin import KernelMarginRegressor
from sklearn_kmargin._utils import threads


def note_visit(folder):
    """Leave this process's id in `folder`. If a file `doom` is there, the third visitor dies."""
    folder = Path(folder)
    visit = 0
    while True:
        try:
            with (folder / f"visit{visit}").open("x") as file:
                file.write(str(os.getpid()))
            break
        except FileExistsError:
            visit += 1
    if (
        visit == 2
        and (folder / "doom").exists()
        and (folder / "doom").read_text() != str(os.getpid())
    ):
        os._exit(1)


def visitors(folder):
    return [int(path.read_text()) for path in sorted(Path(folder).glob("visit*"))]


def visiting_score(model, X, y, folder):
    note_visit(folder)
    return model.score(X, y)


class VisitingRegressor(KernelMarginRegressor):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def fit(self, X, y):
        note_visit(self.folder)
        super().fit(X, y)
        self.nested_jobs_ = effective_n_jobs(-1)
        return self


def allow_threads(n_threads):
    """As OMP_NUM_THREADS would, for the thread that runs this job and the later ones."""
    threadpool_limits(n_threads, "openmp")


def threads_of_job(_):
    return threads.thread_count()
