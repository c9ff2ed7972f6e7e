"""Finds and proves the optimum of a model. Knows no operator."""
