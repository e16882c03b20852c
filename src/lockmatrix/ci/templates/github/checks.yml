# Written by `lockmatrix init --ci github`. Running that again updates it and keeps your edits.
name: @NAME@

on:
  pull_request:
  push:
    branches: [main, master]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: @NAME@-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  @SECRETS_AS_VARIABLES@
  JOB: @FOLDER@/job.sh
  # A fork has none of your runners, and its pull requests should not use them.
  IS_FORK: ${{ github.event.repository.fork || github.event.pull_request.head.repo.fork || '' }}

defaults:
  run:
    shell: bash

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          @SUBMODULES@
      # What was learnt of each wheel, so that none is fetched twice. No other job takes a cache.
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ${{ runner.temp }}/cache/lockmatrix-v1/hashes
            ${{ runner.temp }}/cache/lockmatrix-v1/metadata
            ${{ runner.temp }}/cache/lockmatrix-v1/wheels-*
          key: @NAME@-wheels-${{ hashFiles('**/*.txt', '**/*.lock', '**/pylock*.toml') }}
          restore-keys: @NAME@-wheels-
      - run: UV_CACHE_DIR=$RUNNER_TEMP/cache bash "$JOB" "$RUNNER_TEMP" check

  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          @SUBMODULES@
      - id: plan
        run: |
          jobs=$(bash "$JOB" "$RUNNER_TEMP" plan --format github)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"

  verify:
    name: verify ${{ matrix.target }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          @SUBMODULES@
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        continue-on-error: true # it has no build for some systems, where uv finds a Python
        with:
          python-version: "@PYTHON@"
      - env:
          TARGET: ${{ matrix.target }}
          REQUIRE_DEVICE: ${{ matrix.require_device || '' }}
        run: bash "$JOB" "$RUNNER_TEMP" verify "$TARGET" ${REQUIRE_DEVICE:+--require-device}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: result-${{ matrix.target }}
          path: ${{ runner.temp }}/results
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
          @SUBMODULES@
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: result-*
          path: ${{ runner.temp }}/results
      - run: bash "$JOB" "$RUNNER_TEMP" report
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: report
          path: ${{ runner.temp }}/report
          overwrite: true
