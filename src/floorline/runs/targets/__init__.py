"""One module for each kind of target that can run."""
