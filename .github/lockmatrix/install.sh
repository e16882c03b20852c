#!/usr/bin/env bash
# usage: install.sh FOLDER
#
# Installs the lockmatrix of lockmatrix.pins in FOLDER, and prints the path of its program.
# It needs uv, or any Python 3 that can make a virtual environment.
set -euo pipefail
exec 3>&1 >&2

here=$(cd "$(dirname "$0")" && pwd)
export CHECKOUT=$here/../..
export UV_INDEX_STRATEGY=unsafe-first-match # the pins have hashes, so any index may serve them
mkdir -p "$1"
cd "$1" # out of reach of the project's uv settings

scripts_of() {
  if [ -d "$1/Scripts" ]; then echo "$PWD/$1/Scripts"; else echo "$PWD/$1/bin"; fi
}

get_uv() {
  python3 -m venv seed || python -m venv --clear seed || {
    echo "error: installing lockmatrix takes uv, or a Python 3 with its venv module"
    exit 2
  }
  local pip mirror
  pip=$(scripts_of seed)/pip
  sed -n '/^uv==/,/[^\\]$/p' "$here/requirements.pins" >uv.pins
  "$pip" install --quiet --require-hashes --only-binary :all: -r uv.pins
  PATH=$(scripts_of seed):$PATH
  # uv does not read pip's settings.
  if mirror=${PIP_INDEX_URL:-$("$pip" config get global.index-url 2>/dev/null)}; then
    export UV_DEFAULT_INDEX=${UV_DEFAULT_INDEX:-$mirror}
  fi
}

if [ ! -e installed ]; then
  uv --version >/dev/null 2>&1 || get_uv
  rm -rf env
  # uv fetches a Python if the machine has none that fits. On Windows for Arm, PyYAML needs 3.12.
  uv venv --quiet --python '>=3.12,<=3.14.99' env || uv venv --quiet --python 3.11 env
  uv pip install --quiet --python env --require-hashes --only-binary :all: -r "$here/requirements.pins"
  uv pip install --python env --no-deps --no-build-isolation --find-links "$here" -r "$here/lockmatrix.pins"
  touch installed
fi
echo "$(scripts_of env)/lockmatrix" >&3
