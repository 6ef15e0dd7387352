"""One module for each file format. `registry.read_table` picks the right one."""
