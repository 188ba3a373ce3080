"""Recipes that train cvlearnedkp's models. Run them from a checkout."""
