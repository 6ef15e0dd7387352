"""People in the loop: labelling outputs, and making cases from logs."""
