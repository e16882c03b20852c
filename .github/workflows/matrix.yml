name: Matrix

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:
  workflow_call:
    inputs:
      candidate:
        description: Verify the locks in the artifact `candidate`, against those of the commit.
        type: boolean
        default: false

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: plan
        env:
          # A fork has none of our runners, and its pull requests should not use them.
          IS_FORK: ${{ github.event.repository.fork || github.event.pull_request.head.repo.fork || '' }}
        run: |
          jobs=$(lockmatrix matrix --format github ${IS_FORK:+--default-runners})
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  verify:
    name: verify ${{ matrix.target }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      TARGET: ${{ matrix.target }}
      REQUIRE_DEVICE: ${{ matrix.require_device || '' }}
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - if: inputs.candidate
        uses: actions/download-artifact@v8
        with:
          name: candidate
          path: candidate
      - if: inputs.candidate
        run: |
          lockmatrix bundle --save candidate/before.json
          lockmatrix bundle --apply candidate/locks.json
      - run: >-
          lockmatrix verify -t "$TARGET" ${REQUIRE_DEVICE:+--require-device} --format github
          --output "lockmatrix-results/$TARGET.json"
      - name: See whether it failed before
        if: failure() && inputs.candidate
        run: |
          lockmatrix bundle --apply candidate/before.json
          lockmatrix verify -t "$TARGET" ${REQUIRE_DEVICE:+--require-device} --output "lockmatrix-baseline/$TARGET.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: result-${{ matrix.target }}
          path: |
            lockmatrix-results
            lockmatrix-baseline
          overwrite: true

  report:
    needs: verify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - if: inputs.candidate
        uses: actions/download-artifact@v8
        with:
          name: candidate
          path: candidate
      - if: inputs.candidate
        run: lockmatrix bundle --apply candidate/locks.json
      - uses: actions/download-artifact@v8
        with:
          pattern: result-*
          path: saved
          merge-multiple: true
      - run: |
          mkdir -p report saved/lockmatrix-{results,baseline}
          report() { lockmatrix report saved/lockmatrix-results --baseline saved/lockmatrix-baseline "$@"; }
          report --format markdown | tee report/matrix.md >> "$GITHUB_STEP_SUMMARY" || true
          report --format html > report/matrix.html || true
          report --format github
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: report
          path: report
          overwrite: true
