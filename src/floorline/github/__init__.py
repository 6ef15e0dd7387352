"""GitHub's REST API: the one client, and the pull request's comment."""
