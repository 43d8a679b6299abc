"""Data types shared by all stages, and conversions between file offsets and timestamps."""
