"""The process in which a Python target or a custom grader runs, and how floorline talks to it."""
