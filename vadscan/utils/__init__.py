"""General utilities for files, text formatting, progress and errors."""
