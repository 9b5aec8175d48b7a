"""Folders named key=value give columns."""

import pyarrow.dataset
import pytest
from gangline import DataError, data
from tables import gather, rows_of

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def sales(save, tmp_path):
    save("x\n1\n2\n", "run=5/sales/year=2025/city=New%20York%2F2/part-0.csv")
    save("x\n3\n", "run=5/sales/year=2025/city=__HIVE_DEFAULT_PARTITION__/part-0.csv")
    save("x\n4\n", "run=5/sales/year=2026/city=Zürich/part-0.csv")
    return tmp_path / "run=5/sales"


@pytest.mark.parametrize("shards", [1, 3])
def test_the_columns_are_pyarrows(sales, shards):
    table = pyarrow.dataset.dataset(sales, format="csv", partitioning="hive").to_table()
    expected = [[row["x"], row["year"], row["city"] or ""] for row in table.to_pylist()]
    readers = [data.csv(sales, shard=(i, shards)) for i in range(shards)]
    assert readers[0].columns == {"x": "int64", "year": "int64", "city": "str"}
    assert [row for reader in readers for row in rows_of(reader)] == expected
    assert sorted(rows_of(data.csv(sales, shuffle=True))) == expected


def test_only_the_folders_below_the_path_count(sales):
    assert list(data.csv(f"{sales}/").columns) == ["x", "year", "city"]
    assert list(data.csv(sales / "year=2026").columns) == ["x", "city"]
    assert list(data.csv(sales / "year=2026/city=Zürich/part-0.csv").columns) == ["x"]
    assert gather(data.csv(sales / "year=*6"))["year"] == [2026]
    assert gather(data.csv(sorted(sales.iterdir())))["year"] == [2025, 2025, 2025, 2026]


def test_they_take_the_options_of_any_column(sales):
    reader = data.csv(sales, columns=["city", "year"], types={"year": "int16"}, fill={"city": "?"})
    assert reader.columns == {"city": "str", "year": "int16"}
    assert rows_of(reader)[2] == ["?", 2025]
    with pytest.raises(DataError, match=r'part-0.csv, line 2: the column "year" has "2025"'):
        list(data.csv(sales, types={"year": "int8"}))


def test_a_key_that_starts_with_an_underscore_is_not_hidden(save, tmp_path):
    save("x\n1\n", "t/_day=7/part-0"), save("x\n2\n", "t/_temporary/part-0")
    assert gather(data.csv(tmp_path / "t")) == {"x": [1], "_day": [7]}


def test_a_column_of_the_files_own_is_kept(save, tmp_path):
    save("x;day\n1,5;Monday\n", "t/day=1/rate=0.5/part-0")
    assert gather(data.csv(tmp_path / "t")) == {"x": [1.5], "day": ["Monday"], "rate": [0.5]}
