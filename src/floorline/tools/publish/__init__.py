"""Figures and files that leave the repo, and the checks that keep them true."""
