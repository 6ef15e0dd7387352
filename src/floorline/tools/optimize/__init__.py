"""The modify, verify, keep-or-discard loop."""
