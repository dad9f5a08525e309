"""A team's own rules. Their code runs only in worker processes.

A thread would not do: it cannot be stopped, and a regular expression that backtracks holds the
interpreter's lock, which would freeze all traffic.
"""
