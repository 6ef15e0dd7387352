"""The modify, verify, keep-or-discard loop. `loop`, `rule` and `split` touch no file or process."""
