"""What the caller and the workers both need: the bindings of the C library, and pickling."""
