"""Task execution in local worker processes or on a cluster."""
