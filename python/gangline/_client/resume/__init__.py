"""The digests by which `resume` knows whether anything that a trial depends on has changed."""
