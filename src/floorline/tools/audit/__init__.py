"""Reading a repo's CI files, without running anything, to see what they enforce."""
