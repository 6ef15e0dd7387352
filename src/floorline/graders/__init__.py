"""Graders: pure functions of a case and its record, one module each."""
