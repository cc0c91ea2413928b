import os

from hypothesis import HealthCheck, settings

# A long run: KMARGIN_EXAMPLES=20000 pytest tests/solvers/test_every_fit_ends.py
settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("KMARGIN_EXAMPLES", 300)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
