"""The graders, one module each. A grader scores a case's record without calling the target."""
