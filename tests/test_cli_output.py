"""A finished solve is never lost."""

import csv
import errno
import json
import os
import stat
import sys

import pytest

from diconet_geo import DiCoNet
from diconet_geo.cli import commands as solving

TRIANGLE = "x,y\n0,0\n4,0\n4,3\n"


@pytest.fixture
def folder(file, tmp_path):
    (tmp_path / "in").mkdir()
    file(TRIANGLE, "in/a.csv")
    file("x,y\n1,oops\n", "in/b.csv")
    file("y;name;x\n0;p;0\n2;q;0\n0;r;2\n", "in/c.csv")
    return tmp_path / "in"


def test_one_bad_file_does_not_stop_a_folder(cli, folder, tmp_path):
    status, out, err = cli("solve", "convex_hull", folder, "--output", tmp_path / "out.json")
    assert status == 2 and f"error: {folder / 'b.csv'}" in err and out.count("valid") == 2
    assert [each["cost"] for each in json.loads((tmp_path / "out.json").read_text())] == [6, 2]


def test_tables_with_other_columns_share_one_output(cli, folder, tmp_path):
    cli("solve", "convex_hull", folder, "--output", output := tmp_path / "out.csv")
    header, *rows = csv.reader(output.read_text().splitlines())
    assert header == ["file", "instance", "x", "y", "name", "position"]
    assert [row[2:] for row in rows[2:5]] == [
        ["4", "3", "", "2"],
        ["0", "0", "p", "0"],
        ["0", "2", "q", "2"],
    ]
    status, _, err = cli("solve", "convex_hull", folder, "--start", output)
    assert status == 2 and err.count("error") == 1 and "no start" not in err


@pytest.mark.parametrize(
    ("flag", "name", "message"),
    [
        ("--output", "in.csv", "not a file"),
        ("--output", "none/out.csv", "no folder"),
        ("--output", "out.xlsx", "must end in"),
        ("--output", "out.tour", "holds one answer, not 2"),
        ("--plot", "in.png", "not a file"),
    ],
)
def test_destinations_are_checked_first(flag, name, message, cli, folder, tmp_path):
    for taken in ("in.csv", "in.png"):
        (tmp_path / taken).mkdir()
    status, out, err = cli("solve", "convex_hull", folder, flag, tmp_path / name)
    assert (status, out) == (2, "") and message in err


def test_an_output_keeps_its_mode_and_its_link(cli, file, tmp_path):
    target, link = file("old", "private.csv"), tmp_path / "link.csv"
    target.chmod(0o600)
    link.symlink_to(target)
    assert cli("solve", "convex_hull", file(TRIANGLE), "--output", link)[0] == 0
    assert link.is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o600
    assert target.read_text().startswith("x,y,position\n")


def test_a_closed_pipe_does_not_stop_the_output(cli, folder, tmp_path, monkeypatch):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as closed, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", closed)
        paths = folder / "a.csv", folder / "c.csv"
        assert cli("solve", "convex_hull", *paths, "--output", tmp_path / "out.jsonl")[0] == 0
    assert len((tmp_path / "out.jsonl").read_text().splitlines()) == 2


def test_ctrl_c_in_a_later_file_keeps_the_earlier_answers(cli, folder, tmp_path, monkeypatch):
    def once(self, *given, solve=DiCoNet.solve, **options):
        monkeypatch.setattr(DiCoNet, "solve", interrupt)
        return solve(self, *given, **options)

    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(DiCoNet, "solve", once)
    status, _, err = cli("solve", "convex_hull", folder, "--output", tmp_path / "out.jsonl")
    assert status == 130 and "after 1 of 2" in err
    assert json.loads((tmp_path / "out.jsonl").read_text())["cost"] == 6


def test_a_full_disk_sends_the_answers_to_standard_output(cli, file, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(solving, "write_atomically", full)
    status, out, err = cli("solve", "convex_hull", file(TRIANGLE), "--output", tmp_path / "o.csv")
    assert status == 2 and "No space" in err and json.loads(out.splitlines()[-1])["cost"] == 6
