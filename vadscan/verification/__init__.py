"""Verification of selected frames with a larger model, and their zero-shot classification."""
