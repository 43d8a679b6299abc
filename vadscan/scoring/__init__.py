"""Scoring of stored features: signals, their fusion, and the scoring methods."""
