#!/usr/bin/env bash
# usage: step.sh STEP ROUND [TARGET [--require-device]]
#
# Runs a job of job.sh on Buildkite, with its secrets and artifacts. Outside a refresh, ROUND is 0.
set -euo pipefail

step=$1 round=$2
shift 2
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
own=@NAME@/$round
work=$scratch/$own
mkdir -p "$work/earlier"

# On Windows too, artifacts are to have paths with `/`.
export BUILDKITE_AGENT_EXPERIMENT=${BUILDKITE_AGENT_EXPERIMENT:+$BUILDKITE_AGENT_EXPERIMENT,}normalised-upload-paths

job() { bash @FOLDER@/job.sh "$work" "$@"; }
artifact() { (cd "$scratch" && buildkite-agent artifact "$@"); }

# What the agent's environment lacks is taken from Buildkite's secrets, if they have it.
load_secret() {
  local value
  if [ -z "${!1:-}" ] && value=$(buildkite-agent secret get "${1/#GITHUB_/LOCKMATRIX_GITHUB_}" 2>/dev/null); then
    export "$1=$value"
  fi
}

add_targets() {
  job plan --format buildkite --run "bash @FOLDER@/step.sh $1 $round" >"$work/steps.json"
  buildkite-agent pipeline upload "$work/steps.json"
}

# By its step, so that no other can put locks in their place.
fetch_locks() { artifact download "$own/report/*" . --step "@NAME@-upgrade-$round"; }
fetch_results() { artifact download "$own/results/*.json" . || true; }

show_report() {
  artifact upload "$own/report/matrix.html"
  cat "$work"/report/*.md | buildkite-agent annotate --context @NAME@
}

secrets="@SECRETS@"
for name in $secrets; do load_secret "$name"; done

status=0
case $step in
check) job check ;;
plan) add_targets verify ;;
verify)
  job verify "$@" || status=$?
  artifact upload "$own/results/*.json"
  ;;
report)
  fetch_results
  job report || status=$?
  show_report
  ;;
upgrade)
  [ "$round" = 1 ] || artifact download "@NAME@/*/results/*.json" "$own/earlier"
  job upgrade
  artifact upload "$own/report/*"
  add_targets bisect
  ;;
bisect)
  fetch_locks
  job bisect "$@"
  artifact upload "$own/results/*.json"
  ;;
judge)
  fetch_locks
  fetch_results
  job judge
  show_report
  verdict=$(cat "$work/verdict")
  if [ "$verdict" = broken ] && [ "$round" -lt 3 ]; then
    LOCKMATRIX_ROUND=$((round + 1)) buildkite-agent pipeline upload @FOLDER@-refresh.yml
  else
    load_secret GH_TOKEN
    git checkout --quiet -B "$BUILDKITE_BRANCH" # the base of the pull request
    job propose
    echo "$verdict"
    [ "$verdict" = passed ] || status=1
  fi
  ;;
esac
exit "$status"
