"""The import path that 0.1.0 had for reading metrics.json."""
