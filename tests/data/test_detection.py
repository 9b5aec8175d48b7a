"""Tables as people save them."""

import gzip
import math
import subprocess

import pytest
from gangline import DataError, DataWarning, data
from tables import gather

pytestmark = pytest.mark.filterwarnings("error")

CLEAN = "id,city,price\n1,Zürich,2.5\n2,Lyon,-0.25\n3,Köln,10.125\n"
EXPECTED = {"id": [1, 2, 3], "city": ["Zürich", "Lyon", "Köln"], "price": [2.5, -0.25, 10.125]}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SILENT = {
    "clean": CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no final newline": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \r\n"),
    "comments": '# made by hand, "today\n#\n'
    + CLEAN.replace("\n2", '\n# one,"two,three\n2')
    + "# end",
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": GERMAN,
    "tabs and decimal commas": GERMAN.replace(";", "\t"),
    "excel's sep": "sep=;\r\n" + GERMAN,
    "all quoted": '"' + CLEAN.rstrip().replace(",", '","').replace("\n", '"\n"') + '"\n',
    "spaces round numbers": CLEAN.replace("\n1,", "\n 1 ,")
    .replace(",2.5", ", 2.5")
    .replace(",price", ", price"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "ctrl-a": CLEAN.replace(",", "\x01"),
    "double colons": CLEAN.replace(",", "::"),
    "aligned": "id  city     price\n 1  Zürich   2.5\n 2  Lyon    -0.25\n 3  Köln    10.125\n",
    "aligned, with a tab": "id  city\tprice\n1   Zürich\t2.5\n2   Lyon\t-0.25\n3   Köln\t10.125\n",
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators on the rows": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "a trailing separator on the header": CLEAN.replace("\n", ",\n", 1),
    "files that were joined": CLEAN.replace("\n2", "\nid,city,price\n2").replace(
        "\n3", "\n\ufeffid,city,price\n3"
    ),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode()),
    "gzip of utf-16": gzip.compress(CLEAN.encode("utf-16")),
}


def columns(*lists):
    return {f"column_{i}": values for i, values in enumerate(lists)}


def read(path, **options):
    return gather(data.csv(path, **options))


@pytest.mark.parametrize("name", SILENT)
@pytest.mark.parametrize("shards", [1, 4])
def test_it_gives_the_clean_result(save, name, shards):
    path = save(SILENT[name])
    parts = [read(path, shard=(i, shards)) for i in range(shards)]
    assert {key: [value for part in parts for value in part[key]] for key in parts[0]} == EXPECTED


def test_zstd(save):
    packed = subprocess.run(["zstd"], input=CLEAN.encode(), capture_output=True, check=True).stdout
    assert read(save(packed)) == EXPECTED
    with pytest.raises(
        DataError, match=r"table.csv is cut off at byte \d+, in the middle of its zstd"
    ):
        read(save(packed[:-6]))


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("Prices\n" + CLEAN, '1 row above the header, from "Prices" on'),
        ("Prices,,\n,,\nAs of May, 2026\n" + CLEAN, "2 rows above the header"),
        ("Preise, netto\n\n" + GERMAN, "1 row above the header"),
        (CLEAN + ",,\n,,\n", r"2 row\(s\) of only separators"),
    ],
)
def test_what_is_passed_over_is_told(save, text, warning):
    with pytest.warns(DataWarning, match=warning) as caught:
        assert read(save(text)) == EXPECTED
    assert caught[0].filename.endswith(("test_detection.py", "tables.py"))


def test_latin_1_is_named_and_can_be_given(save):
    path = save(CLEAN.encode("latin-1"))
    with pytest.raises(DataError, match=r'line 2: the byte 0xfc is not UTF-8; .*encoding="cp1252"'):
        read(path)
    assert read(path, encoding="latin-1") == read(path, encoding="cp1252") == EXPECTED
    assert read(path, encoding="bytes")["city"][0] == b"Z\xfcrich"
    assert read(path, columns=["price"]) == {"price": EXPECTED["price"]}


@pytest.mark.parametrize(
    "text",
    [
        "12\t13\n12\t14\n",
        "# Directed graph\n# FromNodeId\tToNodeId\n12\t13\n12\t14\n",
        "12 13\n12 14\n",
        "  12   13 \n  12   14\n",
        "12,13\n12,14",
    ],
)
def test_an_edge_list_has_no_header(save, text):
    reader = data.csv(save(text, "graph.net"))
    assert reader.columns == {"column_0": "int64", "column_1": "int64"}
    assert gather(reader) == {"column_0": [12, 12], "column_1": [13, 14]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1,2\n", {"column_0": [1], "column_1": [2]}),
        ("a,b\n", {"a": [], "b": []}),
        ("name\nAda L\nBo K\n", {"name": ["Ada L", "Bo K"]}),
        ("x,y\nx,z\n", {"column_0": ["x", "x"], "column_1": ["y", "z"]}),
        ("#,n\n1,2\n", {"#": [1], "n": [2]}),
        ("colour,n\n#f00,1\n# so\n#0f0,2\n", {"colour": ["#f00", "#0f0"], "n": [1, 2]}),
        (",n\n0,5\n1,6\n", {"column_0": [0, 1], "n": [5, 6]}),
        ("ok,n\nTRUE,1\nfalse,2\n", {"ok": [True, False], "n": [1, 2]}),
        ('n\twhat\n1\t5" disk\n2\tnail 2"\n', {"n": [1, 2], "what": ['5" disk', 'nail 2"']}),
        ("n,x\n1,2\n2,2.5\n", {"n": [1, 2], "x": [2.0, 2.5]}),
        ("tags\na|b\nc\nd|e\n", {"tags": ["a|b", "c", "d|e"]}),
        ("item name\nNail 1\nNail 2\n", {"item name": ["Nail 1", "Nail 2"]}),
        ("a,b\n1,\n2,\n3,x\n", {"a": [1, 2, 3], "b": ["", "", "x"]}),
        ("A_X  0.5  cp\nBB   1.5  im\n", columns(["A_X", "BB"], [0.5, 1.5], ["cp", "im"])),
        (
            "1::Up (2009)::A|B\n2::I, Robot::C\n",
            columns([1, 2], ["Up (2009)", "I, Robot"], ["A|B", "C"]),
        ),
        ("id\n18446744073709551615\n1\n", {"id": [2**64 - 1, 1]}),
        ("", {}),
    ],
)
def test_small_tables(save, text, expected):
    assert read(save(text)) == expected


@pytest.mark.parametrize(
    ("cells", "kind", "warning"),
    [
        (["01234", "99999"], "str", "to keep its leading zeroes"),
        (["1", "", "NA"], "float64", "with NaN where it has no value"),
        (["true", "", "false"], "str", "since it has gaps"),
        (["", ""], "str", "since it has no values"),
        (["1"] * 50 + ["a"], "str", 'is read as text, since it has "a"'),
        (["1", "true"], "str", "both numbers and booleans"),
        (["1.5", "042"], "str", "to keep its leading zeroes"),
        (["1", "?", "-", "--"], "float64", "with NaN where it has no value"),
        (["1", "2", "3", "a", "b"], "str", 'is read as text, since it has "a"'),
        (['"1,234.5"', '"2,000.0"'], "str", 'since it has "1,234.5"'),
    ],
)
def test_a_type_that_may_surprise_is_told(save, cells, kind, warning):
    with pytest.warns(DataWarning, match=warning):
        reader = data.csv(save("n,x\n" + "".join(f"7,{cell}\n" for cell in cells)))
    assert reader.columns == {"n": "int64", "x": kind}


@pytest.mark.parametrize(("separator", "mark"), ["\t,", ";,", ";."])
def test_a_mark_that_could_be_either_is_refused(save, separator, mark):
    text = "a|b\n1|1_234\n2|800\n".replace("|", separator).replace("_", mark)
    path = save(text)
    with pytest.raises(DataError, match=f'"1{mark}234" may mark decimals or thousands'):
        read(path)
    assert read(path, decimal=mark)["b"] == [1.234, 800]
    assert read(path, thousands=mark)["b"] == [1234, 800]
    assert (read(path, columns=["a"]), data.count(path, format="csv")) == ({"a": [1, 2]}, 2)
    assert read(save(f"{text}3{separator}0{mark}5\n"))["b"] == [1.234, 800, 0.5]


def test_thousands_stand_only_between_groups_of_three(save):
    assert read(save("a;b\n-1.234.567,5;12\n"), thousands=".") == {"a": [-1234567.5], "b": [12]}
    with pytest.warns(DataWarning, match='since it has "1.23"'):
        assert read(save("a;b\n1.23;1\n"), thousands=".")["a"] == ["1.23"]


def test_more_words_for_no_value(save):
    path = save("n,x,s\n-999,1.5,?\n2,-999.0,b\n3,unknown,unknown\n")
    table = read(path, missing=[-999, "unknown", "?"], fill={"n": 0, "x": -1, "s": "none"})
    assert table == {"n": [0, 2, 3], "x": [1.5, -1, -1], "s": ["none", "b", "none"]}
    assert read(path, missing="?", columns=["s"]) == {"s": ["", "b", "unknown"]}


def test_an_escape_that_is_given_wins(save):
    path = save('id,t\n1,"C:\\\\dir, x"\n2,a\\b\n')
    assert read(path)["t"] == ["C:\\\\dir, x", "a\\b"]
    assert read(path, escape="\\")["t"] == ["C:\\dir, x", "a\\b"]
    assert read(save('id,t\n1,"C:\\"\n2,"a""b"\n'))["t"] == ["C:\\", 'a"b']
    with pytest.raises(DataError, match="quotes do not pair up"):
        read(save('id,t\n1,"a \\"b\\""\n'), escape=None)


@pytest.mark.parametrize("separator", ["::", "||", "|~|", ", ", "§"])
def test_a_long_separator(save, separator):
    rows = [[1, "a:b|c", ""], [2, f"x{separator}y", "z"]]
    text = 'n_s_t\n1_a:b|c_\n2_"x_y"_z\n'.replace("_", separator)
    assert list(map(list, zip(*read(save(text), separator=separator).values()))) == rows


def test_everything_can_be_given(save):
    path = save("junk\njunk\n% note\n1:'x:''y''':\n2:z:0,5\n")
    options = {"separator": ":", "quote": "'", "comment": "%", "decimal": ",", "skip_lines": 2}
    table = read(
        path, names=["n", "s", "f"], header=False, types={"n": "uint8", 2: "float32"}, **options
    )
    assert (table["n"], table["s"], table["f"][1]) == ([1, 2], ["x:'y'", "z"], 0.5)
    assert math.isnan(table["f"][0])
    assert read(path, columns=[2], fill={2: -1}, **options) == {"column_2": [-1, 0.5]}


def test_columns_are_selected_in_the_order_asked(save):
    path = save(CLEAN)
    assert list(read(path, columns=["PRICE", 0]).items()) == [
        ("PRICE", EXPECTED["price"]),
        ("id", [1, 2, 3]),
    ]
    with pytest.raises(ValueError, match='no column "cost", only "id", "city", "price"'):
        read(path, columns=["cost"])
    with pytest.raises(ValueError, match='no column "cost"'):
        read(path, types={"cost": float})
    with pytest.raises(ValueError, match="there are 2 names for 3 columns"):
        read(path, names=["a", "b"])


def test_a_folder_as_spark_writes_it(save, tmp_path):
    header, *rows = CLEAN.splitlines(keepends=True)
    for name, text in {
        "_SUCCESS": "", ".part-0.crc": "\0\1", "_temporary/0": "x", "part-0": "", "part-1": header,
        "part-2": header + rows[0], "year1/part-0": header.upper() + rows[1],
        "year2/part-0": rows[2],
    }.items():  # fmt: skip
        save(text, f"out/{name}")
    assert read(tmp_path / "out") == read(tmp_path / "out/**/part-*") == EXPECTED
    assert read([tmp_path / "out/year{2,1}", tmp_path / "out/part-[2]"], columns=["id"])["id"] == [
        2,
        3,
        1,
    ]

    save("city,id,price\nBern,4,1\n", "out/year3/part-0")
    with pytest.raises(
        DataError, match=r'year3/part-0: its header has "city" where the other files have "id"'
    ):
        read(tmp_path / "out")


def test_a_folder_with_nothing_to_read_is_told(save, tmp_path):
    save("", "out/_SUCCESS")
    with pytest.warns(DataWarning, match="holds no files"):
        assert data.count(tmp_path / "out") == 0
    with pytest.warns(DataWarning):
        assert list(data.csv(tmp_path / "out", columns=["a"])) == []


def test_a_row_that_starts_with_the_comment_mark_is_never_lost(save):
    table = read(save("x,y\n1.5,1\n#N/A,2\n# a note,too\n2.5,3\n"))
    assert (table["y"], math.isnan(table["x"][1])) == ([1, 2, 3], True)
    with pytest.warns(DataWarning, match='read as text, since it has "#DIV/0!"'):
        assert read(save("x\n1.5\n#DIV/0!\n3.5\n")) == {"x": ["1.5", "#DIV/0!", "3.5"]}
    assert read(save("#a\n#b\nc\n#d\n"), header=False) == {"column_0": ["#a", "#b", "c", "#d"]}
    with pytest.warns(DataWarning, match="taken as comments, though one could be a row"):
        read(save("# of rooms,city\nthree,a\nfour,b\n"))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("2024-01-01,10.0.0.1\n2024-01-02,10.0.0.2\n", 2),
        ("1,Toy Story,Comedy|Kids\n2,Heat,Action|Crime\n3,Up,Kids|Drama\n", 3),
    ],
)
def test_a_first_row_of_data_is_no_header(save, text, rows):
    table = read(save(text))
    assert (len(table), len(table["column_0"])) == (text.count(",") // rows + 1, rows)


@pytest.mark.parametrize("other", ["", "NaN", "1.5", "-1e3", "9" * 30, "1234567890123456783.0"])
def test_long_integers_are_never_rounded(save, other):
    cells = ["1234567890123456789", other, "1234567890123456781"]
    path = save("id,v\n" + "".join(f"{cell},1\n" for cell in cells))
    with pytest.warns(DataWarning, match="is read as text"):
        assert read(path)["id"] == cells


def test_a_row_of_only_gaps_is_kept_where_every_column_has_some(save):
    path = save("a,b\n1.5,\n,\n,2.5\n")
    assert len(read(path)["a"]) == data.count(path, format="csv") == 3
    with pytest.warns(DataWarning, match="only separators"):
        assert len(read(path, skip_empty_rows=True)["a"]) == 2


def test_the_rows_do_not_depend_on_which_columns_are_read(save):
    with pytest.warns(DataWarning, match="only separators"):
        assert read(save("a,b\nx,1.5\n,\ny,2.5\n"), columns=["a"]) == {"a": ["x", "y"]}
