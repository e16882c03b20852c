name: Refresh

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: refresh

defaults:
  run:
    shell: bash

jobs:
  refresh:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: |
          mkdir candidate
          lockmatrix refresh --format markdown | tee candidate/body.md >> "$GITHUB_STEP_SUMMARY"
          lockmatrix bundle --save candidate/locks.json
      - uses: actions/upload-artifact@v7
        with:
          name: candidate
          path: candidate
          overwrite: true

  # A pull request that a workflow opens starts no checks by itself, so they run here.
  matrix:
    needs: refresh
    uses: ./.github/workflows/matrix.yml
    with:
      candidate: true

  # The only job that can write. It resolves nothing and installs nothing from the locks.
  propose:
    needs: [refresh, matrix]
    if: ${{ !cancelled() && needs.refresh.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@v8
        with:
          name: candidate
          path: candidate
      - uses: actions/download-artifact@v8
        with:
          name: report
          path: report
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          lockmatrix bundle --apply candidate/locks.json
          gh auth setup-git
          lockmatrix propose --body report/matrix.md --body candidate/body.md
