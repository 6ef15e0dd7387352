"""Pure: results and floors in, findings out."""
