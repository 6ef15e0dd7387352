"""Grades and floors in, findings out. Nothing here reads a file or runs anything."""
