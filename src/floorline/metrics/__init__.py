"""Metrics: pure functions of additive tallies."""
