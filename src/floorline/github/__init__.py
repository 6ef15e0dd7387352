"""The one client of GitHub's API."""
