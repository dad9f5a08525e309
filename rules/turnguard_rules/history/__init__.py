"""Compares two requests, to find what a client changed in content that it had already sent."""
