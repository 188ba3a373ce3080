"""Measurements of cvlearnedkp beside its rivals. Run them from a checkout."""
