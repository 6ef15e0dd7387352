"""Playing a shell script on paper: which commands run, and whether a failure gets out."""
