"""The compiled extensions and the OpenMP probe; everything else is in pyproject.toml.

KMARGIN_OPENMP=0 builds without threads, and KMARGIN_OPENMP=1 fails if they are missing.
"""

import os
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError, LinkError

PACKAGE = Path("sklearn_kmargin")
# It has each kind of loop that we use. A runtime that is older than its compiler may lack what one
# of them calls, and an extension would show that only on import.
OPENMP_PROBE = """
#include <omp.h>
int main() {
    int thread[64];
    #pragma omp parallel for schedule(static)
    for (int i = 0; i < 64; i++) thread[i] = omp_get_max_threads();
    #pragma omp parallel for schedule(dynamic) num_threads(2)
    for (long long i = 0; i < 64; i++) thread[i] += omp_get_thread_num();
    double total = 0;
    #pragma omp parallel num_threads(2) reduction(+ : total)
    total += omp_get_wtime();
    return thread[0] < 1 || total < 0;
}
"""


class BuildWithOpenMP(build_ext):
    def build_extensions(self):
        if self.compiler.compiler_type == "msvc":
            flags = ["/O2", "/std:c++17"]
        else:
            flags = ["-O3", "-std=c++17", "-ffp-contract=fast", "-fno-math-errno"]
            if "-g" not in os.environ.get("CXXFLAGS", "").split():
                flags.append("-g0")
        compile_openmp, link_openmp = self.openmp_flags()
        for extension in self.extensions:
            extension.extra_compile_args = flags + compile_openmp
            extension.extra_link_args = link_openmp
        super().build_extensions()

    def openmp_flags(self):
        wanted = os.environ.get("KMARGIN_OPENMP")
        if wanted == "0":
            return [], []
        if self.compiler.compiler_type == "msvc":
            candidates = [(["/openmp"], [])]
        else:
            candidates = [(["-fopenmp"], ["-fopenmp"]), (["-Xpreprocessor", "-fopenmp"], ["-lomp"])]
        for flags in candidates:
            if self.links(OPENMP_PROBE, *flags):
                return flags
        if wanted == "1":
            raise RuntimeError(
                "KMARGIN_OPENMP=1, but OpenMP is missing or older than the compiler."
            )
        print("No usable OpenMP was found: sklearn_kmargin will use one thread.", file=sys.stderr)
        return [], []

    def links(self, program, compile_flags, link_flags):
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.cpp")
            source.write_text(program)
            try:
                objects = self.compiler.compile([str(source)], folder, extra_postargs=compile_flags)
                link_flags = link_flags + os.environ.get("LDFLAGS", "").split()
                self.compiler.link_executable(objects, "probe", folder, extra_postargs=link_flags)
            except (CompileError, LinkError):
                return False
        return True


def declare_blas_int(folder):
    """SciPy names its BLAS integer, of 32 or 64 bits, from 1.18 on. Before that it was int."""
    if "blas_int" in (files("scipy") / "linalg" / "cython_blas.pxd").read_text():
        text = "from scipy.linalg.cython_blas cimport blas_int\n"
    else:
        text = "ctypedef int blas_int\n"
    declaration = Path(folder, "scipy_blas_int.pxd")
    # Writing it afresh would make every build start from nothing.
    if not declaration.exists() or declaration.read_text() != text:
        declaration.parent.mkdir(parents=True, exist_ok=True)
        declaration.write_text(text)
    return folder


headers = sorted(PACKAGE.rglob("*.h"))
extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        include_dirs=sorted({header.parent.as_posix() for header in headers}),
        depends=[header.as_posix() for header in headers],
        language="c++",
    )
    for source in sorted(PACKAGE.rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/cython",
        include_path=[".", declare_blas_int("build/include")],
        compiler_directives={
            "language_level": 3,
            "boundscheck": False,
            "wraparound": False,
            "cdivision": True,
            "initializedcheck": False,
        },
    ),
    cmdclass={"build_ext": BuildWithOpenMP},
    options={"build_ext": {"parallel": os.cpu_count()}},
)
