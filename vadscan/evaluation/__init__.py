"""Evaluation of a finished scan against labels. No other package reads labels."""
