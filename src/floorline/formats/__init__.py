"""One module for each kind of file that floorline reads. `registry.read_table` picks one."""
