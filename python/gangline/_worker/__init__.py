"""The programs that run in a slot, and call the user's function there."""
