# Written by `lockmatrix init --ci buildkite`. Running that again updates it and keeps your edits.
steps:
  - label: check
    command: bash @FOLDER@/step.sh check 0
    timeout_in_minutes: 60
    # What was learnt of each wheel. An agent of your own keeps it on its disk.
    cache:
      - ~/.cache/uv/lockmatrix-v1

  - label: plan # adds a step for each target
    command: bash @FOLDER@/step.sh plan 0
    timeout_in_minutes: 10

  - wait: ~
    continue_on_failure: true

  - label: report
    command: bash @FOLDER@/step.sh report 0
    timeout_in_minutes: 10
