"""Simulating a shell script: which commands run, and whether a failure sets the exit code."""
