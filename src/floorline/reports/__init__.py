"""Every format, all from one Report."""
