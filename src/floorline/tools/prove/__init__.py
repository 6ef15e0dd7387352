"""Showing that a gate can fail, and that it accepts right answers."""
