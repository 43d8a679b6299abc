"""Ranking of score peaks and events as incidents."""
