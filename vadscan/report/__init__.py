"""The report's data, media and server."""
