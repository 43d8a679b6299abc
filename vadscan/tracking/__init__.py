"""Construction of visits from stored tracks."""
