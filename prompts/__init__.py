"""The built-in description lists, shipped as package data."""
