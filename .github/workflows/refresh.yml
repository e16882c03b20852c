name: Refresh

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: refresh

jobs:
  # A round's status is that of `lockmatrix report`. After 1, a new failure, another round follows.
  first:
    uses: ./.github/workflows/round.yml
    with:
      round: 1

  second:
    needs: first
    if: ${{ !cancelled() && needs.first.outputs.status == '1' }}
    uses: ./.github/workflows/round.yml
    with:
      round: 2

  third:
    needs: second
    if: ${{ !cancelled() && needs.second.outputs.status == '1' }}
    uses: ./.github/workflows/round.yml
    with:
      round: 3

  # The only job that can write. It resolves nothing and installs nothing from the locks.
  propose:
    needs: [first, second, third]
    if: ${{ !cancelled() && needs.first.outputs.proposal }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.third.outputs.proposal || needs.second.outputs.proposal || needs.first.outputs.proposal }}
          path: candidate
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          lockmatrix bundle --apply candidate/locks.json
          gh auth setup-git
          lockmatrix propose --body candidate/matrix.md --body candidate/body.md
      - name: Fail unless the last matrix is green
        env:
          STATUS: ${{ needs.third.outputs.status || needs.second.outputs.status || needs.first.outputs.status }}
        run: exit "$STATUS"
