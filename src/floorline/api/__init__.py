"""One function a command. Each returns the Report that the command prints."""
