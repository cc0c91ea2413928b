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
      # The version that scikit-learn's wheels bundle. Later ones export weak symbols, which macOS
      # merges with those of any other copy, such as PyTorch's, and then threads crash. Clang 19
      # and later call one function that it lacks, and that is empty in later versions.
      - name: Get OpenMP for Apple's compiler
        if: runner.os == 'macOS'
        run: |
          brew install micromamba
          prefix="$RUNNER_TEMP/openmp"
          micromamba create --yes --prefix "$prefix" --channel conda-forge llvm-openmp=11.1.0
          echo 'void __kmpc_dispatch_deinit(void *place, int thread) {}' |
            cc -x c -c -fvisibility=hidden -mmacosx-version-min=12.0 -o "$prefix/deinit.o" -
          ar rcs "$prefix/lib/libdeinit.a" "$prefix/deinit.o"
          {
            echo "CPPFLAGS=-I$prefix/include"
            echo "LDFLAGS=-L$prefix/lib -Wl,-rpath,$prefix/lib -ldeinit"
          } >> "$GITHUB_ENV"
      - run: python -m pip install "cibuildwheel>=4.4,<5"
      - run: python -m cibuildwheel --output-dir dist
      # PyTorch has no current wheels for Intel Macs.
      - name: Run beside PyTorch
        if: matrix.os == 'macos-latest'
        env:
          OMP_NUM_THREADS: "3"
        run: |
          python -m pip install torch dist/*-cp313-cp313-*.whl
          python .github/beside_torch.py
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
