- id: floorline-check
  name: floorline check
  description: Check floorline.toml, the floors and the baselines, running no target.
  entry: floorline check
  language: python
  pass_filenames: false
  always_run: true # a change to any file can make a baseline stale
