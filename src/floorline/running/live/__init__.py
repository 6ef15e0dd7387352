"""The paid lane: who may spend, calls to providers, judges, and keeping keys out of files."""
