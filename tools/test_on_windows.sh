#!/usr/bin/env bash
# Runs the tests on conda-forge's Python for Windows, under Wine on x86-64 Linux. It needs micromamba and wine.
#
#   tools/test_on_windows.sh                   the whole suite
#   tools/test_on_windows.sh tests/backends    the arguments go to pytest
#
# The environment is kept for the next run, in build/environments or else in the folder $ENVIRONMENTS.
set -euo pipefail
cd "$(dirname "$0")/.."

command -v wine >/dev/null || { echo "wine is missing; on Debian, apt-get install wine wine64" >&2; exit 2; }
prefix=${ENVIRONMENTS:-$PWD/build/environments}/windows
export WINEPREFIX=$prefix-wine WINEDEBUG=-all
# Use Microsoft's C library, which comes with this Python. Ask for no add-ons, and let a crash end without a debugger.
export WINEDLLOVERRIDES="ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe="
unset PYTHONPATH

# Under Wine, Python cannot start unless its standard streams are pipes or a terminal.
python() { true | wine "$prefix/python.exe" "$@" 2>&1 | cat; }

if [[ ! -d $prefix/Lib/site-packages/pip ]]; then
    micromamba create --quiet --yes --prefix "$prefix" --platform win-64 --channel conda-forge python=3.12
    rm -rf "${prefix:?}/lib"  # micromamba puts pip where Linux would look for it
    # Python does without these two if it cannot find them, and Wine 8 has neither.
    rm -f "$prefix/DLLs/_wmi.pyd"
    echo "import _winapi; vars(_winapi).pop('CopyFile2', None)" >"$prefix/Lib/site-packages/wine.pth"
    python -m ensurepip >/dev/null
fi
rm -rf build/lib  # setuptools would install files from it that have since been deleted
python -m pip install --quiet --no-compile --no-warn-script-location --only-binary :all: ".[test]"
python -VV
# Under Wine 8, joblib hangs even without tapegrad.
python -m pytest --deselect tests/autograd/transforms/test_copies.py::test_a_scripts_functions_go_to_other_processes "$@"
