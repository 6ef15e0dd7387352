"""The process in which a Python target runs, and the two ways of talking to it."""
