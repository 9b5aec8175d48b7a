"""Train on several workers from a partitioned Parquet table, and keep the checkpoints beside it.

    python examples/from_table.py write s3://bucket/trips
    gangline run -n 2 -- python examples/from_table.py train s3://bucket/trips s3://bucket/job

The paths may also be local, on HDFS, or on any other store that fsspec knows. Run it again with
more --epochs, and it goes on from its last checkpoint.
"""

from __future__ import annotations

import argparse

import gangline
import numpy as np

DAYS = 4


def write(table: str, rows: int) -> None:
    """Made-up trips, laid out as Spark's `partitionBy("day")` does."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    random = np.random.default_rng(0)
    for day in range(DAYS):
        distance, traffic = random.normal(size=(2, rows // DAYS))
        is_late = distance + 2 * traffic + day / 2 > 1
        gangline.fs.makedirs(f"{table}/day={day}")
        with gangline.fs.open(f"{table}/day={day}/part-0.parquet", "wb") as file:
            pq.write_table(pa.table({"km": distance, "traffic": traffic, "late": is_late}), file)


def train(table: str, job_dir: str, epochs: int) -> None:
    import keras

    reader = gangline.data.parquet(table, 64, shuffle=True, types={"late": "float32"})
    print(gangline.allreduce(reader.count()), "rows, with the columns", reader.columns)

    saved = gangline.fs.glob(f"{job_dir}/epoch-*.keras")
    if saved:
        model = keras.saving.load_model(saved[-1])
    else:
        layers = [keras.layers.Dense(16, "relu"), keras.layers.Dense(1, "sigmoid")]
        model = keras.Sequential([keras.Input((3,)), *layers])
        model.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", metrics=["accuracy"])
    model = gangline.keras.distribute(model)
    model.fit(
        reader.to_tf(label="late"),
        initial_epoch=int(saved[-1].removesuffix(".keras")[-4:]) if saved else 0,
        epochs=epochs,
        callbacks=[keras.callbacks.ModelCheckpoint(job_dir + "/epoch-{epoch:04d}.keras")],
        verbose=2,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Train on a Parquet table.")
    commands = parser.add_subparsers(required=True)
    writing = commands.add_parser("write", help="make the table")
    writing.add_argument("table")
    writing.add_argument("--rows", type=int, default=200_000)
    writing.set_defaults(action=write)
    training = commands.add_parser("train", help="train on it")
    training.add_argument("table")
    training.add_argument("job_dir")
    training.add_argument("--epochs", type=int, default=3)
    training.set_defaults(action=train)
    arguments = vars(parser.parse_args())
    arguments.pop("action")(**arguments)


if __name__ == "__main__":
    main()
