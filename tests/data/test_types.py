"""A column's type comes from all of the input; past 256 MiB, no value is changed for it."""

import gzip
import math
import pickle
import re

import pytest
from gangline import DataError, data
from tables import gather

pytestmark = pytest.mark.filterwarnings("ignore::gangline.DataWarning")

ID = "1234567890123456789"

# The usual cell, one that comes late, and the type that holds both.
LATE = [
    ("14", "14.5", "float64"),
    ("14", "", "float64"),
    ("14", "?", "float64"),
    ("14", "007", "str"),
    ("14", "oops", "str"),
    ("14", "1" + ID, "uint64"),
    ("14", ID + ID, "str"),
    ("1.5", ID, "str"),
    ("1.5", "007", "str"),
    (ID, "", "str"),
    (ID, "1.5", "str"),
    ("true", "1", "str"),
    ("true", "", "str"),
]


def assert_kept(value, cell):
    if isinstance(value, float) and cell in ("", "?"):
        assert math.isnan(value)
    else:
        assert str(value).removesuffix(".0") == cell


@pytest.mark.parametrize(("usual", "late", "kind"), [*LATE, ("", "5", "float64")])
def test_a_late_value_is_right(save, usual, late, kind):
    rows = f"7,{usual}\n" * 300_000
    reader = data.csv(save(f"n,v\n{rows}7,{late}\n{rows}"), 300_002)
    assert reader.columns == {"n": "int64", "v": kind}
    before, own, _ = next(iter(reader))["v"][-3:].tolist()
    assert_kept(before, usual)
    assert_kept(own, late)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_what_only_the_last_file_shows_is_found(save, tmp_path, pack):
    for number in range(30):
        save(pack(b"n;s\n" + b"1;a\n" * 1000), f"t/part-{number:02}")
    save(pack(b'n;s\n2,5;"a \\"b\\""\n'), "t/part-30")
    reader = data.csv(tmp_path / "t")
    for one in (reader, pickle.loads(pickle.dumps(reader))):
        assert [values[-1] for values in gather(one).values()] == [2.5, 'a "b"']


def test_a_cell_that_holds_a_table_misleads_no_type(save):
    inner = "x,y\n" * 3_000_000
    reader = data.csv(save("n,s\n" + "1,a\n" * 300_000 + f'2,"{inner}"\n3,b\n'))
    assert reader.columns == {"n": "int64", "s": "str"}


def huge(save, usual, late, place):
    """Paths of 270 MB in all. The late cell is in a small file, at `place` among them."""
    row = f"7,{usual}\n"
    paths = [save("n,v\n" + row * (9_000_000 // len(row)), "bulk")] * 30
    paths.insert(place, save(f"n,v\n{row}7,{late}\n", "odd"))
    return [save(f"n,v\n{row * 3}", "first"), *paths]


@pytest.mark.parametrize(("usual", "late", "_"), LATE)
def test_what_the_samples_miss_is_an_error_whose_advice_works(save, usual, late, _):
    paths = huge(save, usual, late, 0)
    with pytest.raises(DataError, match=r'odd, line 3: the column "v" .* samples') as caught:
        next(iter(data.csv(paths, 5)))
    kind = re.search(r'give types=\{"v": "(\w+)"\}', str(caught.value))[1]
    *_, before, own = next(iter(data.csv(paths, 5, types={"v": kind})))["v"].tolist()
    assert_kept(before, usual)
    assert_kept(own, late)


def test_a_good_row_that_the_samples_miss_is_not_skipped_as_bad(save):
    with pytest.raises(DataError, match=r'"14\.5"'):
        next(iter(data.csv(huge(save, "14", "14.5", 0), 5, skip_bad_rows=True)))


def test_the_samples_reach_to_the_end(save):
    assert data.csv(huge(save, "14", "14.5", 30)).columns["v"] == "float64"


def test_an_escape_that_the_samples_miss_is_named(save):
    paths = huge(save, "a", '"a \\"b\\" c"', 0)
    with pytest.raises(DataError, match=re.escape('give escape="\\\\"')):
        next(iter(data.csv(paths, 5)))
    assert next(iter(data.csv(paths, 5, escape="\\")))["v"][-1] == 'a "b" c'


def test_a_reader_that_is_opened_again_does_not_change_the_values_of_a_new_file(save):
    pickled = pickle.dumps(data.csv(save("zip\n12345\n")))
    save("zip\n01234\n")
    with pytest.raises(DataError, match='would not keep "01234"'):
        list(pickle.loads(pickled))
