"""Each option that a message advises is taken from its text, and given. Then the file must read."""

import ast
import re
import shlex
import warnings

import pytest
from gangline import DataError, data
from tables import rows_of

OPTION = re.compile(r'\b([a-z_]+)=(True|False|None|\{[^}]*\}|"(?:\\.|[^"\\])*")')
FLAG = re.compile(r"(--[a-z-]+) ('[^']*'|[^\s,;]+)")
ID = 1234567890123456789


def attempt(path, options):
    """The rows, or None; and all that the reader said."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            rows = rows_of(data.csv(path, **options))
        except DataError as error:
            return None, str(error)
    return rows, " ".join(str(one.message) for one in caught)


# A file, the options that it is first read with, and the last row under each piece of advice.
CASES = {
    "latin-1": ("n,s\n1,é\n".encode("cp1252"), {}, [[1, "é"], [1, b"\xe9"]]),
    "latin-1 header": ("n,é\n1,2\n".encode("cp1252"), {}, [[1, 2]]),
    "stray quote": ('n,s\n1,"a"b\n', {}, [[1, '"a"b']]),
    "open quote": ('n,s\n1,a\n2,"b\n', {}, [[2, '"b']]),
    "escape": ('n,s\n1,"a\\"b"\n', {"escape": None}, [[1, 'a"b']]),
    "ragged": ("n,s\n1,a\n2,b\n3\n", {}, [[2, "b"]]),
    "point": ("n;v\n1;1.200\n", {}, [[1, 1.2], [1, 1200]]),
    "comma": ("n\tv\n1\t1,200\n", {}, [[1, 1.2], [1, 1200]]),
    "header": ("r,2022\na,1.5\nb,2.5\n", {}, [["b", 2.5], ["b", 2.5]]),
    "comment": ("# of rooms,city\nthree,a\nfour,b\n", {}, [["four", "b"]] * 2),
    "empty row": ("n,s\n1,a\n,\n", {"fill": {"n": 0}}, [[0, ""]]),
    "zeroes": ('"z ""ip""",n\n007,1\n', {}, [[7, 1]]),
    "zeroes in an id": (f"id,n\n007,1\n0{ID},1\n", {}, [[ID, 1]]),
    "zeroes in an id with a gap": (f"id,n\n007,1\n,1\n{ID},1\n", {}, []),
    "gap in ids": (f"id,n\n,1\n{ID},2\n", {}, [[ID, 2]]),
    "NaN in ids": (f"id,n\nNaN,1\n{ID},2\n", {}, [[ID, 2]]),
    "gap in given ids": (f"id,n\n,1\n{ID},2\n", {"types": {"id": int}}, [[str(ID), 2], [ID, 2]]),
    "gap in booleans": ("b,n\nNaN,1\ntrue,2\n", {}, [[True, 2]]),
    "not the type": ("a,n\n1,1\n2.5,2\n", {"types": {"a": int}}, [[2.5, 2], [1, 1]]),
    "overflow": ("a,n\n1,1\n300,2\n", {"types": {"a": "int8"}}, [[300, 2], [1, 1]]),
    "other mark": (
        "a;n\n1;1\n2,5;2\n",
        {"types": {"a": int}, "decimal": "."},
        [[2.5, 2], ["2,5", 2]],
    ),
}


def advice_in(message):
    """Each piece of it, as options. Those that are joined by "and" go together."""
    pieces = []
    for match in OPTION.finditer(message):
        if not message[: match.start()].endswith(" and "):
            pieces.append({})
        pieces[-1][match[1]] = ast.literal_eval(match[2])
    return pieces


@pytest.mark.parametrize("name", CASES)
def test_advice_works_in_python(save, name):
    content, options, last_rows = CASES[name]
    path = save(content)
    _, message = attempt(path, options)
    assert message
    outcomes = [attempt(path, {**options, **advice}) for advice in advice_in(message)]
    assert [rows and rows[-1] for rows, _ in outcomes] == last_rows, message
    assert all(said != message for _, said in outcomes)


@pytest.mark.parametrize(("encoding", "choice"), [("utf-16-le", 0), ("utf-16-be", 1)])
def test_utf_16_with_no_mark_is_not_guessed_and_can_be_given(save, encoding, choice):
    path = save("n,s\n1,日本語\n".encode(encoding))
    rows, message = attempt(path, {})
    assert rows is None
    assert attempt(path, advice_in(message)[choice]) == ([[1, "日本語"]], "")


@pytest.mark.parametrize(
    ("content", "flags", "counts"),
    [
        ('n,s\n1,"a"b\n', [], [1]),
        ('n,s\n1,a\n2,"b\n', [], [2]),
        ('n,s\n1,"a\\"b"\n', ["--escape", "none"], [1]),
        ("r,2022\na,1.5\nb,2.5\n", [], [2, 3]),
        ("# of rooms,city\nthree,a\nfour,b\n", [], [1, 2]),
        ("n,s\n1,a\n".encode("utf-16-le"), [], [1]),
    ],
)
def test_advice_works_in_the_command(gl, save, content, flags, counts):
    command = ["count", "--format", "csv", save(content)]
    message = gl(*command, *flags, expect=None).stderr
    assert not OPTION.search(message)
    advised = [shlex.split(" ".join(pair)) for pair in FLAG.findall(message)][: len(counts)]
    results = [gl(*command, *advice) for advice in advised]
    assert [(int(done.stdout), done.stderr) for done in results] == [(n, "") for n in counts]
