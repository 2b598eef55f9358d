"""The microscope, through Micro-Manager."""
