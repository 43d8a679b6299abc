"""The report's page and the LLM request, shipped as package data."""
