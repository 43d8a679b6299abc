"""Command options and the settings file."""
