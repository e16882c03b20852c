# Written by `lockmatrix init --ci github`. Running that again updates it and keeps your edits.
#
# One round of the refresh: upgrade, try the locks on each target's runner, and judge the results.
# Locks are fetched by artifact ID, so that no runner can put others in their place.
name: @NAME@ round

on:
  workflow_call:
    inputs:
      round:
        type: number
        required: true
    secrets:
      @SECRETS_DECLARED@
    outputs:
      verdict:
        value: ${{ jobs.judge.outputs.verdict }}
      proposal:
        value: ${{ jobs.judge.outputs.proposal }}

permissions:
  contents: read

env:
  @SECRETS_AS_VARIABLES@
  JOB: @FOLDER@/job.sh
  IS_FORK: ${{ github.event.repository.fork || '' }}

defaults:
  run:
    shell: bash

jobs:
  upgrade:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    outputs:
      jobs: ${{ steps.upgrade.outputs.jobs }}
      candidate: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          @SUBMODULES@
      - if: ${{ inputs.round > 1 }}
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: result-*
          path: ${{ runner.temp }}/earlier
      - id: upgrade
        run: |
          bash "$JOB" "$RUNNER_TEMP" upgrade
          jobs=$(bash "$JOB" "$RUNNER_TEMP" plan --format github)
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: candidate-${{ inputs.round }}
          path: ${{ runner.temp }}/report
          overwrite: true

  verify:
    name: verify ${{ matrix.target }}
    needs: upgrade
    if: ${{ !cancelled() && needs.upgrade.outputs.candidate }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.upgrade.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          @SUBMODULES@
      - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
        continue-on-error: true # it has no build for some systems, where uv finds a Python
        with:
          python-version: "@PYTHON@"
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.upgrade.outputs.candidate }}
          path: ${{ runner.temp }}/report
      - env:
          TARGET: ${{ matrix.target }}
          REQUIRE_DEVICE: ${{ matrix.require_device || '' }}
        run: bash "$JOB" "$RUNNER_TEMP" bisect "$TARGET" ${REQUIRE_DEVICE:+--require-device}
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: result-${{ inputs.round }}-${{ matrix.target }}
          path: ${{ runner.temp }}/results
          overwrite: true

  judge:
    needs: [upgrade, verify]
    if: ${{ !cancelled() && needs.upgrade.outputs.candidate }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      verdict: ${{ steps.judge.outputs.verdict }}
      proposal: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          @SUBMODULES@
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.upgrade.outputs.candidate }}
          path: ${{ runner.temp }}/report
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: result-${{ inputs.round }}-*
          path: ${{ runner.temp }}/results
      - id: judge
        run: |
          bash "$JOB" "$RUNNER_TEMP" judge
          echo "verdict=$(cat "$RUNNER_TEMP/verdict")" >> "$GITHUB_OUTPUT"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: proposal-${{ inputs.round }}
          path: ${{ runner.temp }}/report
          overwrite: true
