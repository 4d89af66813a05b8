import csv
import zipfile

import polars as pl

from pprgat.writing import write_table

TABLE = pl.DataFrame({"id": ["=SUM(A1)", "{=A1}", "007", "http://a"], 'p_Arts, "Music"': [0.5, 0.25, 1.0, 0.0]})


def test_a_class_name_with_a_separator_stays_one_column(tmp_path):
    write_table(TABLE, tmp_path / "out.csv", quoted=True)
    header, first, *_ = csv.reader((tmp_path / "out.csv").read_text().splitlines())
    assert (header, first) == (TABLE.columns, ["=SUM(A1)", "0.5"])


def test_ids_stay_text_in_a_spreadsheet(tmp_path):
    write_table(TABLE, tmp_path / "out.xlsx", quoted=True)
    with zipfile.ZipFile(tmp_path / "out.xlsx") as book:
        sheet = book.read("xl/worksheets/sheet1.xml").decode()
    assert all(f"<t>{name}</t>" in sheet for name in TABLE["id"])
    assert "<f" not in sheet
    assert "<v>0.25</v>" in sheet
