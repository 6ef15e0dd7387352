"""The commands that are built on the gate."""
