"""Discover video files, and infer their cameras and start times."""
