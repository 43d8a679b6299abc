"""Export of footage as evidence."""
