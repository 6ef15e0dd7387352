"""The files of a project: config, cases, floors, baselines and git."""
