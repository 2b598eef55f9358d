"""The service process: it owns the sockets and the state, and outlives its worker."""
