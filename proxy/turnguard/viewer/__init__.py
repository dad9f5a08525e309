"""The web viewer: a process of its own, so that rendering cannot stall a stream."""
