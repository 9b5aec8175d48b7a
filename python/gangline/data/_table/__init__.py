"""Tables that PyArrow decodes: Parquet and Delta, ORC, Arrow and JSON lines.

listing, delta     which files there are, with their partitions
parquet, orc, ...  a format each; see format.py
columns, convert   from the files' schemas to a reader's columns, and from chunks to those
table              all of that together: a pass over a shard, as chunks
stream             hands those to C, which shuffles them and makes the batches
"""

try:
    import pyarrow  # noqa: F401
except ImportError as error:
    raise ImportError(f"this format needs PyArrow; run `pip install pyarrow` ({error})") from None
