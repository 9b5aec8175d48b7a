"""Gives C's file system the URLs that fsspec knows; see src/fs/fsspec/bridge.h.

The hook has a copy of this package, so it imports only `_core.constants` of the rest.
"""
