"""The proposers, which make the next edit. They do not decide whether it is kept."""
