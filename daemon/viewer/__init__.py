"""The station's web page, and the server that joins it to the daemon as an ordinary client."""
