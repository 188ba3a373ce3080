"""Every interface that users call, timed beside its rivals."""
