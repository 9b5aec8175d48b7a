"""What runs in the caller's process: starting runs and sweeps, staging, and reading results."""
