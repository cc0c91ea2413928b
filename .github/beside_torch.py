"""Run parallel loops of the installed wheel and of PyTorch in one process, in either order.

Each brings its own OpenMP runtime. Where those clash, the process dies with a signal.
"""

import subprocess
import sys

OURS = """
import numpy as np
from sklearn_kmargin import KernelMarginClassifier
X = np.random.default_rng(0).normal(size=(6000, 10))
assert KernelMarginClassifier().fit(X, X[:, 0] > 0).score(X, X[:, 0] > 0) > 0.95
"""
TORCH = """
import torch
assert torch.ones(4_000_000).exp().sum() > 0
"""
IMPORT_OURS, IMPORT_TORCH = "import sklearn_kmargin\n", "import torch\n"

for imports in IMPORT_OURS + IMPORT_TORCH, IMPORT_TORCH + IMPORT_OURS:
    for work in OURS + TORCH + OURS, TORCH + OURS + TORCH:
        subprocess.run([sys.executable, "-I", "-c", imports + work], check=True, timeout=300)
