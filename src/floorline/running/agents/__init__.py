"""Golden repos, the copies that agents work in, and the tests that are run there."""
