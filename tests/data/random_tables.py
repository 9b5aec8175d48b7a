"""Seeded tables of every kind of column, and holding our reading of one against pandas's."""

import io
import math
import random
import warnings

import pandas as pd
from gangline import data
from tables import gather

WORDS = ["oak", "New York", "Zürich", "日本", "a,b", "c;d", "e|f", "x\ty", 'say "hi"', '"', "it's",
         "two\nlines", "C:\\dir", 'end\\"', "#tag", "1.2.3", "::", "50%", "{}", "[1]"]  # fmt: skip

MAKERS = {
    "small": lambda r: r.randint(2, 99),
    "signed": lambda r: r.randint(-(10**12), 10**12),
    "id": lambda r: r.randint(2**62, 2**63 - 1),
    "float": lambda r: r.gauss(0, 1) * 10 ** r.randint(-20, 20),
    "price": lambda r: r.randint(0, 9999) / 100,
    "bool": lambda r: r.random() < 0.5,
    "text": lambda r: " ".join(r.choices(WORDS, k=r.randint(1, 3))),
    "date": lambda r: f"20{r.randint(10, 29)}-0{r.randint(1, 9)}-{r.randint(10, 28)}",
    "mixed": lambda r: r.choice(WORDS) if r.random() < 0.1 else str(r.randint(2, 99)),
}


def make_table(seed, most_rows=60):
    """{name: (kind, values)}, where None is a gap. Every row has a value in one column at least."""
    r = random.Random(seed)
    rows = r.randint(2, most_rows)
    kinds = r.choices(list(MAKERS), k=r.randint(1, 6))
    full = r.randrange(len(kinds))
    table = {}
    for i, kind in enumerate(kinds):
        gaps = 0 if i == full else r.choice([0, 0, 0.1, 0.6])
        values = [None if r.random() < gaps else MAKERS[kind](r) for _ in range(rows)]
        name = r.choice(["{}_{}", "{} {}", "{}, größe {}"]).format(kind, "abcdef"[i])
        table[name] = kind, values
    return table


def _plain(value):
    is_gap = value is pd.NA or value == "" or (isinstance(value, float) and math.isnan(value))
    return None if is_gap else value


def assert_read_as_pandas_does(path, text, shards=1, **options):
    """`text` is what the path holds, and the options tell pandas how that is written.

    pandas rounds long integers that stand beside a gap, and puts Python's objects in a column of
    booleans that has one. We keep the text of both, so pandas is asked for that.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        readers = [data.csv(path, shard=(i, shards)) for i in range(shards)]
        parts = list(map(gather, readers))
    ours = {name: [_plain(v) for part in parts for v in part[name]] for name in parts[0]}

    def read(**more):
        return pd.read_csv(io.StringIO(text), float_precision="round_trip", **options, **more)

    frame, texts = read(), read(dtype=str)
    assert len(ours) == frame.shape[1]
    for (name, values), (_, column), (_, written) in zip(
        ours.items(), frame.items(), texts.items()
    ):
        if options.get("header", 0) is not None and not column.name.startswith("Unnamed"):
            assert name == column.name
        has_long_integers = written.dropna().str.fullmatch(r"\d{17,}").any()
        keeps_text = column.hasnans and (has_long_integers or column.dtype == object)
        expected = written if keeps_text else column
        assert values == [_plain(value) for value in expected.tolist()], name
        if not keeps_text and written.notna().any():
            assert readers[0].columns[name] == str(column.dtype).replace("object", "str"), name
