"""Image algorithms: arrays in, arrays out."""
