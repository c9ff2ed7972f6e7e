"""Sweeps over problems and chips."""
