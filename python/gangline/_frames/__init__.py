"""A DataFrame's rows where they are used: in Spark's Python workers, and in trials and tasks.

The executors write the rows as Parquet (writer.py), a trial or a rank reads its own (pieces.py),
and scoring.py applies models to them. The driver's side is in _client/frames.
"""
