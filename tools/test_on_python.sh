#!/usr/bin/env bash
# Runs the tests on a Python from conda-forge. It needs micromamba.
#
#   tools/test_on_python.sh 3.15                              the whole suite
#   tools/test_on_python.sh 3.14t -x tests/test_threads.py    free-threaded; what follows the version goes to pytest
#
# The environment is kept for the next run, in build/environments or else in the folder $ENVIRONMENTS.
set -euo pipefail
cd "$(dirname "$0")/.."

[[ ${1:-} =~ ^3\.[0-9]+t?$ ]] || { echo "usage: $0 VERSION [pytest's arguments], such as 3.13 or 3.14t" >&2; exit 2; }
version=$1
shift
prefix=${ENVIRONMENTS:-$PWD/build/environments}/$version
[[ $version == *t ]] && package=python-freethreading=${version%t} || package=python=$version

unset PYTHONPATH  # it could hide the package that is installed below
[[ -x $prefix/bin/python ]] || micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$package" pip
export PATH=$prefix/bin:$PATH  # notebooks look for their Python there
rm -rf build/lib  # setuptools would install files from it that have since been deleted
python -m pip install --quiet --no-compile --only-binary :all: ".[test]"
python -VV
exec pytest "$@"
