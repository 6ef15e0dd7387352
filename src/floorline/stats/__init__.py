"""Statistics: intervals, the noise rule and paired tests."""
