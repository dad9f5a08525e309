"""The proxy. `app.Proxy` wires it together, and `handler` is the path of one request."""
