# One round of refresh.yml: upgrade, try the locks on each target's runner, and judge the results.
# Locks are fetched by artifact ID, so that no runner can put others in their place.
name: Round

on:
  workflow_call:
    inputs:
      round:
        type: number
        required: true
    outputs:
      status:
        value: ${{ jobs.report.outputs.status }}
      proposal:
        value: ${{ jobs.report.outputs.proposal }}

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  refresh:
    runs-on: ubuntu-24.04
    timeout-minutes: 240
    outputs:
      jobs: ${{ steps.refresh.outputs.jobs }}
      candidate: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: result-*
          path: saved
      - id: refresh
        env:
          HOLD: ${{ inputs.round > 1 || '' }}
          IS_FORK: ${{ github.event.repository.fork || '' }}
        run: |
          mkdir -p candidate saved
          status=0
          lockmatrix refresh ${HOLD:+--hold saved} --format markdown | tee candidate/body.md >> "$GITHUB_STEP_SUMMARY" || status=$?
          # An upgrade that was written goes on, even with old failures. `report` gives its verdict.
          if [ "$status" != 0 ] && git diff --quiet; then exit "$status"; fi
          lockmatrix bundle --save candidate/locks.json
          jobs=$(lockmatrix matrix --format github ${IS_FORK:+--default-runners})
          echo "jobs=$jobs" >> "$GITHUB_OUTPUT"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: candidate-${{ inputs.round }}
          path: candidate
          overwrite: true

  verify:
    name: verify ${{ matrix.target }}
    needs: refresh
    if: ${{ !cancelled() && needs.refresh.outputs.candidate }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.refresh.outputs.jobs) }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.refresh.outputs.candidate }}
          path: candidate
      - continue-on-error: true # `report` gives the verdict
        env:
          TARGET: ${{ matrix.target }}
          REQUIRE_DEVICE: ${{ matrix.require_device || '' }}
        run: |
          lockmatrix bundle --apply candidate/locks.json
          lockmatrix bisect -t "$TARGET" ${REQUIRE_DEVICE:+--require-device} --output "saved/$TARGET.json"
      - uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: result-${{ inputs.round }}-${{ matrix.target }}
          path: saved
          overwrite: true

  report:
    needs: [refresh, verify]
    if: ${{ !cancelled() && needs.refresh.outputs.candidate }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      status: ${{ steps.report.outputs.status }}
      proposal: ${{ steps.upload.outputs.artifact-id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.refresh.outputs.candidate }}
          path: candidate
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: result-${{ inputs.round }}-*
          path: saved
      - id: report
        env:
          IS_FORK: ${{ github.event.repository.fork || '' }}
        run: |
          lockmatrix bundle --apply candidate/locks.json
          mkdir -p saved && status=0
          # A file that is no result would stop the report. Without it, its target is missing.
          find saved -name '*.json' | while read -r file; do
            lockmatrix report "$file" > /dev/null || [ $? != 2 ] || rm "$file"
          done
          lockmatrix report saved ${IS_FORK:+--default-runners} --format html > candidate/matrix.html || status=$?
          lockmatrix report saved ${IS_FORK:+--default-runners} --format markdown | tee candidate/matrix.md >> "$GITHUB_STEP_SUMMARY" || true
          echo "status=$status" >> "$GITHUB_OUTPUT"
      - id: upload
        uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
        with:
          name: proposal-${{ inputs.round }}
          path: candidate
          overwrite: true
