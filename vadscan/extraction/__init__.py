"""Feature extraction from video, on local or cluster workers."""
