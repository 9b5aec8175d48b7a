"""DataFrames on the driver: staging them for `sweep` and `run`, and scoring them with `predict`.

What runs on the executors is in gangline/_frames.
"""
