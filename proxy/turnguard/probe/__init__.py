"""Tries the rules against an API, for `turnguard probe`. See docs/deployment.md."""
