- id: rsfront-check
  name: rsfront check
  description: Check RenderScript scripts. Rust files, which share the .rs suffix, are left alone.
  language: python
  entry: rsfront check
  # A directory, not the changed files: a search passes over Rust, and a changed header affects unchanged scripts.
  args: [.]
  pass_filenames: false
  files: \.(rs|rscript|fs|rsh|cu|cuh|h)$|(^|/)pyproject\.toml$
