"""Set up .venv, build the package into it, and run one task. Needs only Python and a C++ compiler.

python run.py example [script]    the quick start, or another script
python run.py test [arguments]    the tests; arguments go to pytest
python run.py lint                style and types
python run.py docs [arguments]    the manual, into doc/_build/html; arguments go to Sphinx
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
PACKAGE = ROOT / "sklearn_kmargin"
VENV = ROOT / ".venv"
PROGRAMS = VENV / ("Scripts" if os.name == "nt" else "bin")
EXTRAS = {"example": "plot", "test": "test", "lint": "lint,plot,dask,onnx", "docs": "doc"}


def call(program, *arguments):
    # cython-lint looks for pycodestyle on the path.
    env = {**os.environ, "PATH": os.pathsep.join([str(PROGRAMS), *os.get_exec_path()])}
    if status := subprocess.call([PROGRAMS / program, *arguments], cwd=ROOT, env=env):
        sys.exit(status)


def sources(*suffixes):
    return sorted(path for path in PACKAGE.rglob("*") if path.suffix in suffixes)


def install(extras):
    """Compile only if something that goes into the build has changed since the last time."""
    stamp = VENV / "built"
    inputs = [ROOT / "pyproject.toml", ROOT / "setup.py", *sources(".pyx", ".pxd", ".h")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
    if not stamp.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"
    if not (stamp.exists() and stamp.read_text() == digest and sources(".so", ".pyd")):
        print("Building sklearn_kmargin into .venv, which takes a few minutes.", flush=True)
        call(*pip, "--editable", ".")
        stamp.write_text(digest)
    # By name, so that pip adds to the installed package instead of compiling it again.
    call(*pip, f"sklearn_kmargin[{extras}]")


def main(task=None, *arguments):
    if task not in EXTRAS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sklearn_kmargin needs Python 3.11 or later.")
    install(EXTRAS[task])
    if task == "example":
        call("python", *(arguments or ["examples/plot_quick_start.py"]))
    elif task == "test":
        call("pytest", *arguments)
    elif task == "lint":
        call("ruff", "check")
        call("ruff", "format", "--check")
        call("cython-lint", *sources(".pyx", ".pxd"))
        call("mypy")
    else:
        call("sphinx-build", "-W", "--keep-going", *arguments, "doc", "doc/_build/html")


if __name__ == "__main__":
    main(*sys.argv[1:])
