"""The Spark engine, which makes each slot a Spark job of one task."""
