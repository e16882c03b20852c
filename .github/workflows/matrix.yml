name: Matrix

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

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
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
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
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: >-
          lockmatrix verify -t "$TARGET" ${REQUIRE_DEVICE:+--require-device} --format github
          --output "lockmatrix-results/$TARGET.json"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: result-${{ matrix.target }}
          path: lockmatrix-results
          overwrite: true

  report:
    needs: verify
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: result-*
          path: saved
      - env:
          IS_FORK: ${{ github.event.repository.fork || github.event.pull_request.head.repo.fork || '' }}
        run: |
          mkdir -p report saved
          lockmatrix report saved ${IS_FORK:+--default-runners} --format markdown | tee report/matrix.md >> "$GITHUB_STEP_SUMMARY" || true
          lockmatrix report saved ${IS_FORK:+--default-runners} --format html > report/matrix.html || true
          lockmatrix report saved ${IS_FORK:+--default-runners} --format github
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: report
          path: report
          overwrite: true
