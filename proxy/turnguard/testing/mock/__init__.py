"""A Messages API that rejects broken turns. Its replies are scripted, or made to break loops."""
