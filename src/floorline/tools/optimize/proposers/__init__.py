"""Whatever comes up with the next edit. None of them has a say in whether it is kept."""
