#!/usr/bin/env bash
# usage: job.sh FOLDER JOB [ARGUMENT]...
#
# Runs one of the functions below in the project. The CI system carries these between jobs:
#   FOLDER/results   a result for each target
#   FOLDER/earlier   the results of a refresh's earlier rounds
#   FOLDER/report    the matrix, and a refresh's locks and report
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1"/{results,earlier,report}
work=$(cd "$1" && pwd)
summary=${GITHUB_STEP_SUMMARY:-/dev/null}

# A secret that is not set arrives as an empty variable.
[ -z "${DEFAULT_INDEX:-}" ] || export UV_DEFAULT_INDEX=$DEFAULT_INDEX
[ -z "${TORCH_MIRROR:-}" ] || export LOCKMATRIX_TORCH_MIRROR=$TORCH_MIRROR
unset DEFAULT_INDEX TORCH_MIRROR
secrets="UV_DEFAULT_INDEX LOCKMATRIX_TORCH_MIRROR"
for name in $secrets; do
  [ -n "${!name:-}" ] || unset "$name"
done

program=$(bash "$here/install.sh" "$work/tool")
cd "$here"/../../.

lockmatrix() { "$program" "$@"; }

later_round=$(ls -A "$work/earlier")

check() {
  lockmatrix check --online --format github
}

# Prints the job of each target. A runner that was absent from an earlier round gets none.
plan() {
  lockmatrix matrix ${IS_FORK:+--default-runners} ${later_round:+--answered "$work/earlier"} "$@"
}

# Takes TARGET [--require-device].
verify() {
  lockmatrix verify --target "$@" --format github --output "$work/results/$1.json"
}

merge() {
  lockmatrix report "$work/results" ${IS_FORK:+--default-runners} --format "$1"
}

report() {
  # A file that is no result would stop the report. Without it, its target is missing.
  find "$work/results" -name '*.json' | while read -r file; do
    lockmatrix report "$file" >/dev/null || [ $? != 2 ] || rm "$file"
  done
  merge html >"$work/report/matrix.html" || true
  merge markdown | tee "$work/report/matrix.md" >>"$summary" || true
  merge github
}

# The rest is the refresh. A round is `upgrade`, then `bisect` for each target, then `judge`.

upgrade() {
  local status=0 fixed
  # A committed lock may have stopped passing, and would then hide what an upgrade breaks.
  if lockmatrix fix --format markdown | tee "$work/report/fix.md" && git diff --quiet; then
    : >"$work/report/fix.md"
  fi
  cat "$work/report/fix.md" >>"$summary"
  fixed=$(git diff)
  lockmatrix refresh ${later_round:+--hold "$work/earlier"} --format markdown |
    tee -a "$work/report/refresh.md" "$summary" || status=$?
  # Whatever was written goes on to the runners.
  if [ "$status" != 0 ] && [ "$(git diff)" = "$fixed" ]; then
    [ -n "$fixed" ] || exit "$status"
    touch "$work/report/not-upgraded"
  fi
  lockmatrix bundle --save "$work/report/locks.json"
}

# Takes TARGET [--require-device]. The verdict is left to `judge`.
bisect() {
  lockmatrix bundle --apply "$work/report/locks.json"
  lockmatrix bisect --target "$@" --output "$work/results/$1.json" || true
}

# Writes FOLDER/verdict. Only `broken`, a new failure, calls for another round.
judge() {
  local verdict=passed status=0
  lockmatrix bundle --apply "$work/report/locks.json"
  report || status=$?
  merge json >"$work/matrix.json" || true
  if [ "$status" = 1 ]; then
    verdict=broken
  elif grep -q '"status": "failed"' "$work/matrix.json"; then
    verdict=still-failing
  elif [ "$status" != 0 ] || [ -e "$work/report/not-upgraded" ]; then
    verdict=incomplete
  fi
  echo "$verdict" >"$work/verdict"
}

# Pushes the locks. With GH_TOKEN, it also keeps their pull request open.
propose() {
  set -- --branch lockmatrix/refresh --title 'Refresh the locks'
  if [ -n "${GH_TOKEN:-}" ]; then
    set -- "$@" --body "$work/report/matrix.md"
    for part in "$work"/report/{fix,refresh}.md; do
      [ ! -s "$part" ] || set -- "$@" --body "$part"
    done
  fi
  lockmatrix bundle --apply "$work/report/locks.json"
  lockmatrix propose "$@"
}

"${@:2}"
