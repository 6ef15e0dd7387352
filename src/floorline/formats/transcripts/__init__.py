"""Agents' transcripts in every usual format, read into one list of steps."""
