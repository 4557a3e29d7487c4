"""Files that release 0.1.0 misread or refused, and others of their kinds."""

import csv
import gzip
import io
import json
import os
import re
import sys
import threading
from pathlib import Path

import openpyxl
import pytest

from diconet_geo import LimitError, read

FAULTS = Path(__file__).parent / "fixtures" / "faults"


@pytest.fixture
def solved(cli):
    def run(task, path, *flags):
        status, out, err = cli("solve", task, FAULTS / path, "--json", *flags)
        assert status == 0, err
        return json.loads(out) | {"err": err}

    return run


@pytest.mark.parametrize(
    ("task", "name", "flags", "n", "cost", "said"),
    [
        ("coloring", "tab_attributes.tsv", "", 3, 3, ""),
        ("coloring", "comma_attributes.csv", "", 3, 3, ""),
        ("coloring", "k4.graph", "", 4, 4, ""),
        ("coloring", "neighbours.adjlist", "", 4, 3, ""),
        ("coloring", "triangle.net", "", 3, 3, ""),
        ("coloring", "nested.graphml", "", 4, 3, ""),
        ("coloring", "hash_names.edgelist", "", 3, 2, "warning: .*'#ash #elm'.*--no-comments"),
        ("coloring", "hash_names.edgelist", "--no-comments", 4, 3, ""),
        ("convex_hull", "hash_rows.csv", "", 3, 12.5, "warning: .*'# of shops,9,9'"),
        ("convex_hull", "hash_rows.csv", "--no-comments", 5, 45, ""),
        ("coloring", "trailing_comment.csv", "", 3, 3, ""),
        ("coloring", "float_ids.csv", "", 4, 3, ""),
        ("coloring", "edges_blank_header.txt", "--header", 3, 2, ""),
        ("coloring", "enrolment.csv", "--groups", 4, 3, ""),
        ("coloring", "enrolment.csv", "", 4, 3, "4 members in 4 groups"),
        ("coloring", "enrolment.csv", "--format edgelist", 8, 2, ""),
        ("coloring", "adjacency.csv", "", 5, 3, "adjacency matrix"),
        ("convex_hull", "yard.tsp", "", 9, 1200, ""),
        ("convex_hull", "yard.tsp", "--skip-bad-rows --columns 2,3", 9, 1200, ""),
        ("knapsack", "capacity_first.txt", "", 3, 11, "warning: .*capacity and then the count"),
        ("convex_hull", "posts.geojson", "", 4, 6.5, ""),
        ("sorting", "numbers.json", "", 3, 0, ""),
        ("convex_hull", "points.csv.gz", "", 4, 6.5, ""),
        ("clustering", "year_header.csv", "-k 4 --header", 4, 0, ""),
        ("convex_hull", "int_frame_header.csv", "", 7, 1750, "warning: .*--header"),
        ("knapsack", "cost_return.csv", "--capacity 30 --columns return,cost", 3, 140, ""),
        ("clustering", "currency_column.csv", "-k 4", 4, 0, r"warning: .*2 \(income\)"),
        ("knapsack", "stray_quotes.csv", "--capacity 9 --delimiter ,", 2, 12, "lines 2 to 5"),
        ("knapsack", "short_core.kp", "--refine", 64, 103, ""),
    ],
)
def test_files_are_read(task, name, flags, n, cost, said, solved):
    found = solved(task, name, *flags.split())
    assert (found["n"], found["cost"]) == (n, cost)
    assert re.search(said, found["err"]) and ("warning" in said) == ("warning" in found["err"])


@pytest.mark.parametrize(
    ("task", "name", "message"),
    [
        ("coloring", "edges_blank_header.txt", "--header or --no-header"),
        ("clustering", "year_header.csv", "--header or --no-header"),
        ("knapsack", "cost_return.csv", '--columns "return,cost"'),
        ("knapsack", "stray_quotes.csv", "lines 2 to 5 look like rows"),
        ("convex_hull", "uncached_formula.xlsx", "line 4.*formula with no saved value"),
    ],
)
def test_doubtful_files_ask(task, name, message):
    with pytest.raises(ValueError, match=message):
        read(task, FAULTS / name)


def values(task, path, **options):
    return read(task, path, **options)[0].x.tolist()


def test_columns_are_used_or_named(solved, file):
    assert values("clustering", FAULTS / "id_words.csv")[0] == [25, 1, 22.5, 3]
    assert values("clustering", FAULTS / "currency_column.csv", columns="1-2")[0] == [25, 30000]
    ids = file("Invoice No,zip code,row number,a\n7,100,1,.5\n3,100,2,.7\n9,200,4,.1\n")
    assert values("clustering", ids) == [[0.5], [0.7], [0.1]]
    assert "left out: 1 (id), 2 (name), 3 (note)" in solved("convex_hull", "round_trip.csv")["err"]
    assert "left out: 3 (kind)" in read("coloring", file("from,to,kind\na,b,c\n"))[0].notes
    with pytest.warns(UserWarning, match="'a' is taken for the value"):
        assert values("knapsack", file("a,b\n1,2\n")) == [[1, 2]]


def test_typed_cells_stay_as_typed(tmp_path):
    assert values("sorting", FAULTS / "typed_numbers.xlsx") == [[1.234], [2.345], [1.5]]
    book = openpyxl.Workbook()
    for row in [["x", "y", "sum"], [1.234, 2, "=A2+B2"], [3, 4.5, "=A3+B3"]]:
        book.active.append(row)
    book.save(path := tmp_path / "a.xlsx")
    assert values("convex_hull", path, decimal=",") == [[1.234, 2], [3, 4.5]]
    with pytest.raises(ValueError, match="formula with no saved value"):
        read("clustering", path)


def test_iso_dates_sort_and_others_are_refused(solved, file):
    assert solved("sorting", "dates.csv")["indices"] == [1, 2, 0]
    times = file("2021-03-04T10:00+02:00\n2021-03-04 09:00:00Z\n2021-03-04\n")
    assert solved("sorting", times)["indices"] == [2, 0, 1]
    with pytest.raises(ValueError, match="no column holds numbers or ISO dates"):
        read("sorting", file("date\n03/04/2021\n01/02/2019\n"))
    with pytest.raises(ValueError, match=r"line 3.*ISO date.*2021-02-30"):
        read("sorting", file("date\n2021-03-04\n2021-02-30\n"))


@pytest.mark.parametrize(
    ("name", "answer"), [("cp1251.csv", b","), ("semicolon.csv", b";")], ids=["cp1251", "semicolon"]
)
@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_output_is_the_input_with_one_more_cell(name, answer, newline, solved, file, tmp_path):
    lines = (FAULTS / name).read_bytes().splitlines()
    path, output = file(newline.join(lines)), tmp_path / "out.csv"
    assert "encoding cp12" in solved("convex_hull", path, "--output", output)["err"]
    places = [b"position", b"0", b"1", b"2"]
    assert output.read_bytes() == b"".join(a + answer + b + newline for a, b in zip(lines, places))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_output_keeps_cells_and_marks(encoding, solved, file, tmp_path):
    text, output = (FAULTS / "round_trip.csv").read_bytes().decode(), tmp_path / "out.csv"
    solved("convex_hull", path := file(text, encoding=encoding), "--output", output)
    assert output.read_bytes()[:4] == path.read_bytes()[:4]
    given, written = (
        list(csv.reader(io.StringIO(each, newline="")))
        for each in (text, output.read_bytes().decode(encoding))
    )
    formulas = ("=1+1", "+44 20 7946", "@ann")
    assert [row[:-1] for row in written] == [["'" * (x in formulas) + x for x in r] for r in given]


def test_the_encoding_can_be_named(file):
    path = file("source,target\nL1,Łódź\n", encoding="cp852")
    assert read("coloring", path, encoding="cp852")[0].nodes == ["L1", "Łódź"]
    with pytest.raises(ValueError, match="--encoding"):
        read("coloring", path, encoding="utf-8")
    with pytest.raises(ValueError, match=r"no column 'z'.*encoding cp1251"):
        read("sorting", FAULTS / "cp1251.csv", columns="z")
    late = file("a,b\n" * 100_000 + "b,é\n")
    assert read("coloring", late)[0].nodes == ["a", "b", "é"]


def test_a_long_cell(file):
    path = file(f"note,x,y\n{'a b, ' * 40_000!r},1,2\nb,3,4\n".replace("'", '"'))
    assert values("convex_hull", path) == [[1, 2], [3, 4]]


@pytest.mark.parametrize("text", ["2 10\n7 3\n8 9\n", "value,weight\n7,3\n8,9\n", "7 3\n8 9\n"])
def test_a_knapsack_from_standard_input_or_a_pipe(text, tmp_path, monkeypatch):
    options = {"capacity": 10, "header": False} if text[0] == "7" else {"capacity": 10}
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(text.encode()))))
    assert values("knapsack", "-", **options) == [[7, 3], [8, 9]]
    if hasattr(os, "mkfifo"):
        os.mkfifo(pipe := tmp_path / "pipe")
        threading.Thread(target=pipe.write_text, args=(text,), daemon=True).start()
        assert values("knapsack", pipe, **options) == [[7, 3], [8, 9]]


def test_skipping_is_advised_and_allowed_only_for_a_few_rows(file):
    path = file("x,y\n1,2\n3,\n5,\n")
    for skip in (False, True):
        with pytest.raises(ValueError, match="2 of 3 rows are bad") as caught:
            read("convex_hull", path, skip_bad_rows=skip)
        assert "pass --skip-bad-rows" not in str(caught.value)
    with pytest.raises(ValueError, match="if it is a header, pass --header"):
        read("clustering", file("site,10,20\n1,2,3\n4,5,6\n"))


class Endless(io.RawIOBase):
    def __init__(self, line):
        self.line, self.given = line, 0

    def readable(self):
        return True

    def readinto(self, buffer):
        block = self.line * (len(buffer) // len(self.line))
        buffer[: len(block)] = block
        self.given += len(block)
        assert self.given < 10**7
        return len(block)


@pytest.mark.parametrize(
    ("task", "line", "limit"),
    [
        ("convex_hull", b"1,2\n", "elements"),
        ("knapsack", b"1 2\n", "elements"),
        ("coloring", b"a b\n", "edges"),
        ("sorting", b"1", "bytes"),
    ],
)
def test_limits_stop_the_reading(task, line, limit, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(Endless(line))))
    with pytest.raises(LimitError, match=limit):
        read(task, "-", limits={limit: 1000})


def test_limits_count_rows_and_what_a_file_expands_to(file):
    spaced = file("# a note\n\n" * 5000 + "1,2\n3,4\n")
    assert len(values("convex_hull", spaced, limits={"elements": 2})) == 2
    packed = gzip.compress(b"1,2\n" * 10_000)
    with pytest.raises(LimitError, match="bytes"):
        read("convex_hull", file(packed, "a.csv.gz"), limits={"bytes": 30_000})
    with pytest.raises(LimitError, match="bytes"):
        read("sorting", FAULTS / "typed_numbers.xlsx", limits={"bytes": 9000})
    with pytest.raises(ValueError, match="cannot be read to its end"):
        read("convex_hull", file(packed[:-20], "a.csv.gz"))
