# Written by `lockmatrix init --ci github`. Running that again updates it and keeps your edits.
name: lockmatrix refresh

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: lockmatrix-refresh

env:
  DEFAULT_INDEX: ${{ secrets.UV_DEFAULT_INDEX || vars.UV_DEFAULT_INDEX }}
  TORCH_MIRROR: ${{ secrets.LOCKMATRIX_TORCH_MIRROR || vars.LOCKMATRIX_TORCH_MIRROR }}
  JOB: .github/lockmatrix/job.sh

jobs:
  # `./` is this commit's own file. actionlint does not know the `$/` that zizmor prefers.
  first:
    uses: ./.github/workflows/lockmatrix-round.yml # zizmor: ignore[self-repository]
    with:
      round: 1
    secrets:
      UV_DEFAULT_INDEX: ${{ secrets.UV_DEFAULT_INDEX }}
      LOCKMATRIX_TORCH_MIRROR: ${{ secrets.LOCKMATRIX_TORCH_MIRROR }}

  second:
    needs: first
    if: ${{ !cancelled() && needs.first.outputs.verdict == 'broken' }}
    uses: ./.github/workflows/lockmatrix-round.yml # zizmor: ignore[self-repository]
    with:
      round: 2
    secrets:
      UV_DEFAULT_INDEX: ${{ secrets.UV_DEFAULT_INDEX }}
      LOCKMATRIX_TORCH_MIRROR: ${{ secrets.LOCKMATRIX_TORCH_MIRROR }}

  third:
    needs: second
    if: ${{ !cancelled() && needs.second.outputs.verdict == 'broken' }}
    uses: ./.github/workflows/lockmatrix-round.yml # zizmor: ignore[self-repository]
    with:
      round: 3
    secrets:
      UV_DEFAULT_INDEX: ${{ secrets.UV_DEFAULT_INDEX }}
      LOCKMATRIX_TORCH_MIRROR: ${{ secrets.LOCKMATRIX_TORCH_MIRROR }}

  # The only job that can write. It resolves nothing and installs nothing from the locks.
  propose:
    needs: [first, second, third]
    if: ${{ !cancelled() && needs.first.outputs.proposal }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to push the branch
      pull-requests: write # to open its pull request
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          artifact-ids: ${{ needs.third.outputs.proposal || needs.second.outputs.proposal || needs.first.outputs.proposal }}
          path: ${{ runner.temp }}/report
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          bash "$JOB" "$RUNNER_TEMP" propose
      - name: Fail unless the last round passed
        env:
          VERDICT: ${{ needs.third.outputs.verdict || needs.second.outputs.verdict || needs.first.outputs.verdict }}
        run: echo "$VERDICT" && test "$VERDICT" = passed
