"""The rules. Each module's `findings(survey)` reports one family of them."""
