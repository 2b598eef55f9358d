"""The worker process: it owns the rig, and frames never leave it."""
