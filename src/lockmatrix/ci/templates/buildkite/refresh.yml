# Written by `lockmatrix init --ci buildkite`. Running that again updates it and keeps your edits.
#
# One round of the refresh, for a pipeline with a weekly schedule. After a new failure, `judge`
# uploads this file again. Otherwise it pushes the locks, with the agent's own access to git.
steps:
  - label: upgrade, round ${LOCKMATRIX_ROUND:-1} # adds a step for each target
    key: @NAME@-upgrade-${LOCKMATRIX_ROUND:-1}
    command: bash @FOLDER@/step.sh upgrade ${LOCKMATRIX_ROUND:-1}
    timeout_in_minutes: 240

  - wait: ~
    continue_on_failure: true

  - label: judge, round ${LOCKMATRIX_ROUND:-1}
    command: bash @FOLDER@/step.sh judge ${LOCKMATRIX_ROUND:-1}
    timeout_in_minutes: 10
