name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheels:
    name: ${{ matrix.os }}
    runs-on: ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, ubuntu-24.04-arm, macos-latest, macos-15-intel, windows-latest]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # Homebrew's libomp needs the runner's own macOS, while this one runs from macOS 11 on.
      # It must be no older than the compiler, which setup.py checks.
      - name: Get OpenMP for Apple's compiler
        if: runner.os == 'macOS'
        run: |
          brew install micromamba
          prefix="$RUNNER_TEMP/openmp"
          micromamba create --yes --prefix "$prefix" --channel conda-forge llvm-openmp=22
          {
            echo "CPPFLAGS=-I$prefix/include"
            echo "LDFLAGS=-L$prefix/lib -Wl,-rpath,$prefix/lib"
          } >> "$GITHUB_ENV"
      - run: python -m pip install "cibuildwheel>=4.4,<5"
      - run: python -m cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v6
        with:
          name: wheels-${{ matrix.os }}
          path: dist/*.whl

  sdist:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v6
        with:
          name: sdist
          path: dist/*.tar.gz
