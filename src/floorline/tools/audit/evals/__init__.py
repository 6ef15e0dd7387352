"""Telling which commands are evals, and what is known of each."""
