- id: lockmatrix-check
  name: lockmatrix check
  description: Find stale locks, skew and broken rules, with no network.
  entry: lockmatrix check
  language: python
  files: &files '\.(in|txt|toml|lock)$'
  pass_filenames: false
- id: lockmatrix-lock
  name: lockmatrix lock
  description: Regenerate all the locks together.
  entry: lockmatrix lock
  language: python
  files: *files
  pass_filenames: false
