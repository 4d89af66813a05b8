import csv
import zipfile

import polars as pl
import pytest
from processes import python
from small_files import labels_of

from pprgat import read_graph
from pprgat.reading.writing import TABLES, check_destination, needs_quotes, write_table

TABLE = pl.DataFrame({"id": ["=SUM(A1)", "{=A1}", "007", "http://a"], 'p_Arts, "Music"': [0.5, 0.25, 1.0, 0.0]})


def test_a_class_name_with_a_separator_stays_one_column(tmp_path):
    write_table(TABLE[2:], tmp_path / "out.csv", quoted=True)
    header, first, *_ = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header, first) == (TABLE.columns, ["007", "1.0"])


def test_no_cell_of_a_csv_is_a_formula_and_all_are_read_back(tmp_path):
    formulas, others = ["=A1", "+SUM(1)", "-2+3|x", "@SUM(1)", "-Sheet!A1"], ["@ann", "-1", "+4930", "a=b", "f(x)"]
    ids, path, notes = pl.Series(formulas + others), tmp_path / "out.csv", []
    write_table(pl.DataFrame({"source": ids, "target": ids.reverse()}), path, needs_quotes(ids), notes.append)
    sources, targets = zip(*list(csv.reader(path.read_text().splitlines()))[1:], strict=True)
    assert list(sources) == list(targets[::-1]) == [f" {text}" for text in formulas] + others
    assert "such as '=A1'" in notes[0]
    assert sorted(read_graph(path).ids) == sorted(ids)


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    write_table(TABLE, tmp_path / "out.xlsx", quoted=True)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert all(f"<t>{name}</t>" in sheet for name in TABLE["id"])
    assert "<f" not in sheet
    assert "<v>0.25</v>" in sheet


def test_a_column_name_is_no_formula(tmp_path):
    write_table(pl.DataFrame({"id": ["a"], "=A1": [1]}), tmp_path / "out.csv", quoted=False)
    assert (tmp_path / "out.csv").read_text() == "id, =A1\na,1\n"


@pytest.mark.parametrize("ending", TABLES)
def test_ids_of_two_kinds_are_read_back(read, tmp_path, ending):
    ids = read("user,film\n1,1\n007,1\n").ids
    write_table(pl.DataFrame({"id": ids, "label": list("aab")}), tmp_path / f"out{ending}", needs_quotes(ids))
    data = read("user,film\n1,1\n007,1\n", None, tmp_path / f"out{ending}")
    assert labels_of(data) == {"film:1": "a", "user:1": "a", "user:007": "b"}


def test_an_input_is_never_the_destination(file, tmp_path):
    labels = file("labels.csv", "id,label\n")
    (tmp_path / "link.csv").symlink_to(labels)
    (tmp_path / "hard.csv").hardlink_to(labels)
    for name in ("labels.csv", "link.csv", "hard.csv", f"../{tmp_path.name}/labels.csv"):
        with pytest.raises(FileExistsError, match="one of the input files"):
            check_destination(tmp_path / name, None, tmp_path / "gone.csv", labels)


def test_a_destination_is_tried_first_and_nothing_is_left(file, tmp_path):
    with pytest.raises(OSError, match=r"out\.csv cannot be written"):
        check_destination(file("plain", "") / "deeper" / "out.csv")
    check_destination(tmp_path / "new" / "out.csv")
    assert [path.name for path in tmp_path.iterdir()] == ["plain"]


def test_a_full_disk_is_named_and_keeps_the_old_file(file, tmp_path):
    paths = [file(f"out{ending}", "old") for ending in TABLES]
    output = python(f"""
import pathlib, resource, polars as pl
from pprgat.reading.writing import write_table
resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
for path in {list(map(str, paths))}:
    try:
        write_table(pl.DataFrame({{"id": pl.int_range(5000, eager=True).hash()}}), pathlib.Path(path), False)
    except OSError as error:
        print(error)
""")
    assert [line.split(":")[0] for line in output.splitlines()] == [f"{path} cannot be written" for path in paths]
    assert {path: path.read_text() for path in tmp_path.iterdir()} == dict.fromkeys(paths, "old")


def test_text_too_long_for_a_cell_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"out\.xlsx, row 3: .*32,767"):
        write_table(pl.DataFrame({"id": ["a", "b" * 33_000], "score": [1, 2]}), tmp_path / "out.xlsx", False)
    assert not list(tmp_path.iterdir())
