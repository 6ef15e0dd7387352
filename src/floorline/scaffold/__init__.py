"""The import path that 0.1.0 had for the config's schema."""
