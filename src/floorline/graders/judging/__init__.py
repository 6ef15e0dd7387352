"""What the `judge` grader is made of: its questions, criteria, rubrics and replies."""
