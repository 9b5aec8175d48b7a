"""Files that can be read in two ways: the right one is taken, or the doubt is told."""

import warnings

import numpy as np
import pandas as pd
import pytest
from gangline import DataError, data
from tables import gather


def read(path, **options):
    """The columns, and all that the reader said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = gather(data.csv(path, **options))
    return table, " ".join(str(one.message) for one in caught)


def unnamed(*columns):
    return {f"column_{i}": column for i, column in enumerate(columns)}


@pytest.mark.parametrize("options", [{}, {"header": True}])
@pytest.mark.parametrize(
    ("text", "names", "columns"),
    [
        ("a\tb\ng1\t1.5\t2\ng2\t2.5\t3\n", ["g1", "g2"], {"a": [1.5, 2.5], "b": [2, 3]}),
        ('"a" "b"\n"g1" 1.5 2\n"g2" 2.5 3\n', ["g1", "g2"], {"a": [1.5, 2.5], "b": [2, 3]}),
        ('"a" "b"\n"1" 5 "x, y"\n"2" 7 "z"\n', [1, 2], {"a": [5, 7], "b": ["x, y", "z"]}),
        ('"a" "b"\n"p" "u" "x"\n"q" "v" "z"\n', ["p", "q"], {"a": ["u", "v"], "b": ["x", "z"]}),
        ('"x"\n"1" 1.5\n"2" 2.5\n', [1, 2], {"x": [1.5, 2.5]}),
    ],
)
def test_r_has_no_name_for_its_row_names(save, text, names, columns, options):
    assert read(save(text), **options) == ({"column_0": names, **columns}, "")


def test_every_part_may_have_row_names(save, tmp_path):
    for part in "12":
        save(f"a\tb\ng{part}\t1\t2\nh{part}\t3\t4\n", f"table/{part}")
    table, said = read(tmp_path / "table")
    assert (table["column_0"], table["b"], said) == (["g1", "h1", "g2", "h2"], [2, 4, 2, 4], "")


def test_a_short_header_that_could_be_a_title_is_told(save):
    path = save("Prices, net\n7,2,3\n4,9,6\n")
    table, said = read(path)
    assert table == {"column_0": [7, 4], "Prices": [2, 9], "net": [3, 6]}
    assert "give skip_lines=1" in said
    assert read(path, skip_lines=1) == (unnamed([7, 4], [2, 9], [3, 6]), "")


@pytest.mark.parametrize("options", [{}, {"header": True}])
def test_a_title_above_a_header_is_no_short_header(save, options):
    table, said = read(save("Prices, net\na,b,c\n1,2,3\n4,5,6\n"), **options)
    assert list(table) == ["a", "b", "c"]
    assert "passed over as a title" in said


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,0.08,a;b\n1,0.5,c;d\n", unnamed([0, 1], [0.08, 0.5], ["a;b", "c;d"])),
        ("id,genres|x\n1,a|b\n", {"id": [1], "genres|x": ["a|b"]}),
        ("1,5;2,5\n3,5;4,5\n", unnamed([1.5, 3.5], [2.5, 4.5])),
        ("1,5;2,5\n", unnamed([1.5], [2.5])),
        ("a;1,5\nb;2,5\n", unnamed(["a", "b"], [1.5, 2.5])),
        ("7;a, b, c\n9;d, e, f\n", unnamed([7, 9], ["a, b, c", "d, e, f"])),
    ],
)
def test_values_choose_between_two_separators(save, text, expected):
    assert read(save(text)) == (expected, "")


@pytest.mark.parametrize("text", ["a,b;c\nd,e;f\n", "1,50 €;2,50 €\n3,50 €;4,50 €\n"])
def test_a_tie_between_separators_is_told(save, text):
    path = save(text)
    table, said = read(path, header=False)
    assert 'give separator=";" or separator=","' in said
    assert read(path, header=False, separator=";") == (table, "")


@pytest.mark.parametrize("delimiter", [",", " ", "\t"])
def test_a_comment_is_the_header_when_there_is_said_to_be_one(tmp_path, delimiter):
    for name in "ab":
        header = "Made today\n" + delimiter.join("xy")
        np.savetxt(tmp_path / name, [[1.5, 2], [3, 4]], header=header, delimiter=delimiter)
    x, y = [1.5, 3] * 2, [2, 4] * 2
    assert read(tmp_path) == (unnamed(x, y), "")
    assert read(tmp_path, header=True) == ({"x": x, "y": y}, "")


def test_a_comment_above_a_header_stays_a_comment(save):
    assert read(save("# so, then\na,b\n1,2\n"), header=True) == ({"a": [1], "b": [2]}, "")
    path = save("# so, then\n2021,2022\n1,2\n5,3\n")
    table, said = read(path, header=True)
    assert list(table) == ["2021", "2022"]
    assert 'give comment="#"' in said
    assert read(path, header=True, comment="#") == (table, "")


@pytest.mark.parametrize(
    ("name", "option", "value", "values"),
    [("price", "header", True, [45, 60]), ("# of rooms", "comment", None, [3, 2])],
)
def test_a_name_in_a_comment_is_pointed_to(save, name, option, value, values):
    path = save("# of rooms,price\n3,45\n2,60\n")
    with pytest.raises(ValueError, match=f"starts with # is the header, give {option}={value}"):
        read(path, columns=[name])
    assert read(path, columns=[name], **{option: value}) == ({name: values}, "")


@pytest.mark.parametrize("width", [1, 2, 3, 7])
@pytest.mark.parametrize("rows", [2, 99])
@pytest.mark.parametrize("kind", ["labels", "from 0", "from 1", "counts"])
def test_the_header_of_unnamed_columns_is_never_a_row_in_silence(save, width, rows, kind):
    counted = np.arange(rows * width).reshape(rows, width)
    values = {
        "labels": counted * 7 % 10,
        "from 0": counted,
        "from 1": counted + 1,
        "counts": counted * 10 + 10,
    }[kind]
    path = save(pd.DataFrame(values).to_csv(index=False))
    assert "could be the header or data" in read(path)[1]
    assert read(path, header=True) == ({str(i): list(values[:, i]) for i in range(width)}, "")


@pytest.mark.parametrize(
    ("first", "rows", "is_told"),
    [
        ("Go.\tVa !", 3, False),
        ("Hi.\t你好。", 3, False),
        ("Who?\tQui ?", 3, True),
        ("english\tfrench", 2, False),
        ("Name\tWhat did you say?", 2, False),
    ],
)
def test_sentences_above_sentences_are_no_names(save, first, rows, is_told):
    table, said = read(save(first + "\nRun!\tCours !\nI see.\tJe vois.\n"))
    assert ([len(column) for column in table.values()], bool(said)) == ([rows] * 2, is_told)


def test_a_row_with_its_last_cells_left_off_is_refused(save):
    with pytest.raises(DataError, match=r"line 3: .*cut off, or lack the separators of its empty"):
        read(save("a,b,c\n1,2,3\n4,5\n"))
