name: Set up lockmatrix
description: Install lockmatrix from pinned wheels. No cache, since another job could poison it.

runs:
  using: composite
  steps:
    - uses: actions/setup-python@ece7cb06caefa5fff74198d8649806c4678c61a1 # v6.3.0
      with:
        python-version: "3.11"
    - shell: bash
      run: |
        python -m pip install --require-hashes --only-binary :all: -r "$GITHUB_ACTION_PATH/requirements.txt"
        python -m pip install --no-deps --no-build-isolation .
