"""Compiled loops of the same models, to time against and to test against."""
