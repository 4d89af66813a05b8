"""A small graph as a user's files, and the commands run on them in this process."""

import csv
import shlex

import numpy as np
import scipy.sparse as sp
from planted import planted
from typer.testing import CliRunner

from pprgat.cli import app

GRAPH, X, Y = planted(150, signal=2)
IDS = ["007", "7", "1.0", "NA", "=SUM(A1)", 'a "b", c', "$x^$", *(f"n{node}" for node in range(7, 150))]
CLASSES = np.array(["01", "big cat", "=dog"])
AUTOMATIC = "train --edges edges.csv --features features.csv --labels labels.csv --out model"
TRAIN = f"{AUTOMATIC} --epochs 30"


def write(name, header, rows):
    with open(name, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


def read(name):
    with open(name, newline="") as file:
        return [{key: cell.strip() for key, cell in row.items()} for row in csv.DictReader(file)]


def run(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def write_files():
    write("edges.csv", ["source", "target"], [(IDS[i], IDS[j]) for i, j in zip(*sp.triu(GRAPH).coords, strict=True)])
    write("features.csv", ["id", *"abcdef"], [(node, *row) for node, row in zip(IDS, X, strict=True)][::-1])
    write("labels.csv", ["id", "label"], list(zip(IDS, CLASSES[Y], strict=True))[:100])
