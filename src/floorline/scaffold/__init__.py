"""The files that `init` and `demo` write, and the schema of floorline.toml."""
