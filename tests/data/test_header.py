"""Whether the first row is the header: known, or else told."""

import warnings

import pytest
from gangline import DataError, data
from tables import rows_of

REGIONS = "north,0.1,0.5\nsouth,0.2,0.4\n" * 20


def read(path, **options):
    """The number of rows, and whether the reader was in doubt."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rows = rows_of(data.csv(path, **options))
    return len(rows), any("could be the header or data" in str(one.message) for one in caught)


@pytest.mark.parametrize(
    ("text", "is_header", "is_told"),
    [
        (",0,1\n0,0.1,0.3\n1,0.8,1.1\n", True, False),
        (",0,1\n7,4,3\n3,8,1\n", True, False),
        (",0.25,0.5\n0,0.1,0.3\n1,0.8,1.1\n", True, False),
        ("id,2021,2022\n1,5,6\n2,7,9\n", True, False),
        ("0,1\nfoo,bar\nbaz,qux\n", True, False),
        ("region,2022\nnorth,1.5\nsouth,-2.25\n", True, True),
        ("region,2021,2022\nnorth,15,12\nsouth,2,7\n", True, True),
        ("region,2021,2022\nnorth,2015,1990\nsouth,2002,2007\n", True, True),
        ("store,101,102,103\nnorth,15,12,9\nsouth,2,7,9\n", True, True),
        ("0,1,2\n5,3,8\n1,1,4\n", True, True),
        ("0,1\n0.5,0.25\n1.5,2.0\n", True, True),
        ("0,1\nfoo,3\nbar,9\n", True, True),
        ("word\napple\nword\npear\nfig\n", True, True),
        ("region,2022\nnorth,15\nsouth,22\n", False, True),
        ("400.5,401,401.5,402,402.5\n3,1,4,1,5\n9,2,6,5,3\n", False, True),
        ("region,0.25,0.75\n" + REGIONS, False, True),
        ("0\t1\n0\t2\n1\t2\n", False, True),
        ("team1,team2\nteam3,team7\nteam2,team4\n", False, True),
        (REGIONS, False, False),
        ("0,1,2\n3,4,5\n6,7,8\n", False, True),
        ("Heat,1995,8.3\nUp,2009,8.2\nAlien,1979,8.5\n", False, False),
        ("?,?\n1,2\n3,4\n", False, False),
        ("ham,hi\nham,bye\nspam,win\nham,ok\n", False, False),
    ],
)
def test_a_first_row(save, text, is_header, is_told):
    path, lines = save(text), text.count("\n")
    assert read(path) == (lines - is_header, is_told)
    assert read(path, header=True) == (lines - 1, False)
    assert read(path, header=False) == (lines, False)


@pytest.mark.parametrize(
    ("parts", "rows", "is_told"),
    [
        (["u0,i0\nu1,i1\n", "u2,i2\nu3,i3\n"], 4, False),
        (["ann,oak\nbo,elm\n", "cy,fir\ndi,ash\n"], 4, True),
        (["user,tree\nbo,elm\n", "user,tree\ndi,ash\n"], 2, False),
        (["region,2022\nnorth,15\n", "region,2022\nsouth,22\n"], 2, False),
        (["a,b\n1,2\n", "3,4\n5,6\n"], 3, False),
    ],
)
def test_the_parts_of_a_table_tell_of_each_other(save, tmp_path, parts, rows, is_told):
    for number, text in enumerate(parts):
        save(text, f"table/part-{number}")
    assert read(tmp_path / "table") == (rows, is_told)


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        (["user,tree\nbo,elm\n", "tree,user\nash,di\n"], 'its header has "tree"'),
        (["region,2021\nn,1.5\ns,2.5\n", "region,2022\nn,3.5\n"], 'its header has "2022"'),
        (["1,2\n3,4\n", "a,b\n5,6\n"], "the first file has no header"),
    ],
)
def test_a_later_parts_header_is_not_taken_for_a_row(save, tmp_path, parts, message):
    for number, text in enumerate(parts):
        save(text, f"table/part-{number}")
    with pytest.raises(DataError, match=f"part-1: .*{message}"):
        read(tmp_path / "table")
