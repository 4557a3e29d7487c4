"""Writing a part's table into the manual, between the comments that name the part."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]


def write(name: str, lines: list[str]) -> None:
    """Replace the table below `<!-- benchmarks NAME -->`, on whichever page has that line."""
    marked = re.compile(rf"^(<!-- benchmarks {name} -->\n)(?:\|.*\n)*", re.M)
    table = "".join(f"{line}\n" for line in lines)
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        if marked.search(text := page.read_text("utf-8")):
            page.write_text(marked.sub(lambda found: found[1] + table, text), "utf-8")
