"""The steps that commands share for one suite: load, run, grade, judge."""
