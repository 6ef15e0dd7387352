"""Parses arguments, prints and exits; nothing else does."""
