"""Every relative link in the documentation leads to a file, and to a heading if it names one. Every
page that the source mentions exists."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    *sorted(ROOT.glob("*.md")),
    *sorted(ROOT.glob("docs/*.md")),
    *sorted(ROOT.glob("examples/**/*.md")),
    *sorted(ROOT.glob("examples/**/*.ipynb")),
]
SOURCES = ["bench", "examples", "include", "java", "python", "scripts", "share", "src", "tests"]


def read_prose(page):
    """The Markdown of a page or a notebook, without its code blocks."""
    text = page.read_text()
    if page.suffix == ".ipynb":
        cells = [cell for cell in json.loads(text)["cells"] if cell["cell_type"] == "markdown"]
        text = "\n".join("".join(cell["source"]) for cell in cells)
    return re.sub(r"(?ms)^ *```.*?^ *```", "", text)


def list_anchors(page):
    """The anchors that GitHub makes from the headings. It numbers a repeated heading."""
    anchors = set()
    for heading in re.findall(r"(?m)^#+ (.+)", read_prose(page)):
        anchor = first = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{first}-{repeats}"
        anchors.add(anchor)
    return anchors


def resolves(target, page):
    path, _, anchor = target.partition("#")
    file = page.parent / path if path else page
    return file.exists() and (not anchor or anchor in list_anchors(file))


def find_broken_links(page):
    prose = re.sub(r"`[^`\n]*`", "", read_prose(page))
    targets = re.findall(r"\]\(([^)\s]+)\)", prose)
    return [target for target in targets if "://" not in target and not resolves(target, page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert find_broken_links(page) == []


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    (tmp_path / "other.md").write_text("## The `run` command's flags\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n[good](#top) [good](other.md#the-run-commands-flags) `code[0](x)`\n"
        "[bad](gone.md) [bad](#bottom) [bad](other.md#comment)\n"
    )
    assert find_broken_links(page) == ["gone.md", "#bottom", "other.md#comment"]


def test_the_readme_links_every_page():
    linked = set(re.findall(r"\]\(docs/([\w-]+\.md)", read_prose(ROOT / "README.md")))
    assert linked == {page.name for page in ROOT.glob("docs/*.md")}


def test_pages_that_the_source_mentions_exist():
    mentions = {
        (str(file.relative_to(ROOT)), target.decode())
        for folder in SOURCES
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
        for target in re.findall(rb"\bdocs/[\w-]+\.md(?:#[\w-]+)?", file.read_bytes())
    }
    assert mentions
    assert [one for one in sorted(mentions) if not resolves(one[1], ROOT / "README.md")] == []
