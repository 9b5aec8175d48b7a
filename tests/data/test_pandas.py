"""`csv` with no options against pandas, which is told how each table is written.

tests/spark/test_tables.py does the same with tables that a real Spark writes.
"""

import random

import numpy as np
import pandas as pd
import pytest
from gangline import data
from random_tables import assert_read_as_pandas_does, make_table
from tables import rows_of

SEEDS_AT_ONCE = 60


def frame_of(table):
    types = {"id": "Int64", "bool": "boolean", "mixed": object, "text": object, "date": object}
    return pd.DataFrame(
        {name: pd.Series(values, dtype=types.get(kind)) for name, (kind, values) in table.items()}
    )


def seeds(group):
    return range(group * SEEDS_AT_ONCE, (group + 1) * SEEDS_AT_ONCE)


@pytest.mark.parametrize("group", range(4))
def test_a_table_that_pandas_writes(save, group):
    for seed in seeds(group):
        r = random.Random(seed)
        frame = frame_of(make_table(seed))
        is_wide = frame.shape[1] > 1  # one column shows no separator
        separator = r.choice(",,;\t|\x01") if is_wide else ","
        decimal = r.choice(".,") if separator == ";" else "."
        text = frame.to_csv(
            sep=separator,
            decimal=decimal,
            index=r.random() < 0.3,
            lineterminator=r.choice(["\n", "\r\n"]),
            quoting=r.choice([0, 0, 1]) if decimal == "." else 0,
        )
        print(seed, text)
        assert_read_as_pandas_does(
            save(text), text, r.randint(1, 4), sep=separator, decimal=decimal
        )


def as_spark_writes(value):
    text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    if any(character in text for character in ',"\n'):
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
    return text


@pytest.mark.parametrize("group", range(4, 8))
def test_a_table_that_is_written_as_spark_does(save, group):
    for seed in seeds(group):
        table = make_table(seed)
        columns = [values for _, values in table.values()]
        for values in columns:  # pandas, unlike Spark, would take it for an escape outside quotes
            values[:] = [v.replace("C:\\", "") if isinstance(v, str) else v for v in values]
        text = "".join(
            ",".join(map(as_spark_writes, row)) + "\n" for row in [table, *zip(*columns)]
        )
        print(seed, text)
        assert_read_as_pandas_does(save(text), text, 1 + seed % 3, escapechar="\\")


@pytest.mark.filterwarnings("ignore::gangline.DataWarning")
@pytest.mark.parametrize("index", [True, False])
@pytest.mark.parametrize("header", [True, False])
def test_columns_that_pandas_has_numbered(save, index, header):
    random = np.random.default_rng(0)
    for width in range(1, 7):
        for values in (random.random((8, width)), random.integers(10, 99, (8, width + 2))):
            frame = pd.DataFrame(values)
            rows = rows_of(data.csv(save(frame.to_csv(index=index, header=header))))
            assert [row[index:] for row in rows] == values.tolist()


@pytest.mark.parametrize("index", [True, False])
def test_a_table_that_pandas_prints(save, index):
    frame = pd.DataFrame({"name": ["Ada", "Bo", "Cyrus"], "age": [36, 4, 101], "m": [1.5, 2, 0.25]})
    reader = data.csv(save(frame.to_string(index=index)))
    assert list(reader.columns)[index:] == ["name", "age", "m"]
    assert [row[index:] for row in rows_of(reader)] == frame.to_numpy().tolist()
