"""The private names of other libraries that Gangline relies on, in one module for each library.

A new release of a library may drop any of these names, and this is then the place to look.
tests/private_api checks that each name exists, that each hook fires, and that no other module uses
such a name. The exceptions are `_strategies` and python/hook, which travel without this package.
"""
