"""The parts of the `trajectory`, `integration` and `choreography` graders."""
