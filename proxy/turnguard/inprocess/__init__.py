"""Runs the checks inside another program, for the SDK middleware and the pytest plugin."""
