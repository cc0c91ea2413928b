"""Set up .venv, build the package into it, and run one task. Needs only Python and a C++ compiler.

python run.py example [script]    the quick start, or another script
python run.py test [arguments]    the tests; arguments go to pytest
python run.py test --floors ...   the same in .venv-floors, on the lowest versions that we declare
python run.py lint                style and types
python run.py docs [arguments]    the manual, into doc/_build/html; arguments go to Sphinx
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
EXTRAS = {"example": "plot", "test": "test", "lint": "lint,plot,dask,onnx", "docs": "doc"}
COMPILED = ".so", ".pyd"


class Environment:
    """A virtual environment in `folder`, with an editable build of the project in `source`."""

    def __init__(self, folder, source):
        self.folder, self.source = folder, source
        self.programs = folder / ("Scripts" if os.name == "nt" else "bin")

    def call(self, program, *arguments):
        # cython-lint looks for pycodestyle on the path.
        env = {**os.environ, "PATH": os.pathsep.join([str(self.programs), *os.get_exec_path()])}
        if status := subprocess.call(
            [self.programs / program, *arguments], cwd=self.source, env=env
        ):
            sys.exit(status)

    def pip(self, *arguments):
        quietly = "--quiet", "--disable-pip-version-check"
        self.call("python", "-m", "pip", "install", *quietly, *arguments)

    def files(self, *suffixes):
        package = self.source / "sklearn_kmargin"
        return sorted(path for path in package.rglob("*") if path.suffix in suffixes)

    def build(self):
        self.pip("--editable", ".")

    def install(self, extras):
        """Compile only if something that goes into the build has changed since the last time."""
        stamp = self.folder / "built"
        inputs = [ROOT / "pyproject.toml", ROOT / "setup.py", *self.files(".pyx", ".pxd", ".h")]
        digest = hashlib.sha256(b"".join(path.read_bytes() for path in inputs)).hexdigest()
        if not stamp.exists():
            venv.create(self.folder, with_pip=True, symlinks=os.name != "nt")
        if not (stamp.exists() and stamp.read_text() == digest and self.files(*COMPILED)):
            where = self.folder.name
            print(f"Building sklearn_kmargin into {where}, which takes a few minutes.", flush=True)
            self.build()
            stamp.write_text(digest)
        # By name, so that pip adds to the installed package instead of compiling it again.
        self.pip(f"sklearn_kmargin[{extras}]")


class Floors(Environment):
    """Every `name>=version` of pyproject.toml at just that version, build tools included."""

    def __init__(self, folder):
        import tomllib  # only after main has checked the version of Python

        super().__init__(folder, folder / "source")
        settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
        project, self.build_tools = settings["project"], settings["build-system"]["requires"]
        python = project["requires-python"].removeprefix(">=")
        if python != "{}.{}".format(*sys.version_info):
            sys.exit(f"Run --floors with Python {python}, the lowest that we support.")
        groups = (
            self.build_tools,
            project["dependencies"],
            *project["optional-dependencies"].values(),
        )
        floors = (re.match(r"([\w.-]+)(?:\[.*\])?>=([\w.]+)", line) for g in groups for line in g)
        self.pins = sorted({f"{floor[1]}=={floor[2]}" for floor in floors if floor})

    def pip(self, *arguments):
        constraints = self.folder / "floors.txt"
        constraints.write_text("\n".join(self.pins))
        super().pip("--constraint", constraints, *arguments)

    def build(self):
        self.pip(*self.build_tools)
        self.pip("--no-build-isolation", "--editable", ".")

    def install(self, extras):
        """Work on a fresh copy of the project, so that the build in the checkout stays as it is."""
        for path in list(self.source.rglob("*")):
            if path.is_file() and path.suffix not in COMPILED:
                path.unlink()
        made = ".*", "build", "dist", "_build", "__pycache__", "*.egg-info", "*.so", "*.pyd"
        shutil.copytree(ROOT, self.source, ignore=shutil.ignore_patterns(*made), dirs_exist_ok=True)
        super().install(extras)
        print("Testing on", ", ".join(self.pins), flush=True)


def main(task=None, *arguments):
    if task not in EXTRAS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sklearn_kmargin needs Python 3.11 or later.")
    if task == "test" and "--floors" in arguments:
        environment = Floors(ROOT / ".venv-floors")
        arguments = [argument for argument in arguments if argument != "--floors"]
    else:
        environment = Environment(ROOT / ".venv", ROOT)
    environment.install(EXTRAS[task])
    call = environment.call
    if task == "example":
        call("python", *(arguments or ["examples/plot_quick_start.py"]))
    elif task == "test":
        # Each worker has threads of its own, so a few are enough. `-n 0` runs in one process.
        call("pytest", "--numprocesses=auto", "--maxprocesses=4", *arguments)
    elif task == "lint":
        call("ruff", "check")
        call("ruff", "format", "--check")
        call("cython-lint", *environment.files(".pyx", ".pxd"))
        call("mypy")
    else:
        call("sphinx-build", "-W", "--keep-going", *arguments, "doc", "doc/_build/html")


if __name__ == "__main__":
    main(*sys.argv[1:])
