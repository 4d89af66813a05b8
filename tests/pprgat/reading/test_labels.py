import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_files import RING, labels_of


def column(cells):
    return "id,label\n" + "".join(f"n{node},{cell}\n" for node, cell in enumerate(cells))


@pytest.mark.parametrize("mark", ["unlabeled", "Unknown", "-100", "-999", "NA", "?", "None"])
@pytest.mark.parametrize("classes", [["0", "1", "2"], ["cat", "dog"]])
def test_a_placeholder_needs_an_answer_and_both_answers_work(read, mark, classes):
    text = column([mark, *classes])
    with pytest.raises(ValueError, match=r"line 2: .* may be a class or mean no label") as error:
        read(RING, None, text)
    assert f"--unlabelled={mark!r}" in str(error.value)
    assert read(RING, None, text, unlabelled=mark).classes == classes
    assert set(read(RING, None, text, unlabelled="").classes) == {mark, *classes}


@pytest.mark.parametrize("classes", [[-1, 0, 1], [-1, 1], [-2, -1, 0, 1, 2]])
def test_minus_1_among_signed_classes_needs_an_answer(read, classes):
    with pytest.raises(ValueError, match="--unlabelled"):
        read(RING, None, column(classes))
    assert read(RING, None, column(classes), unlabelled="").classes == list(map(str, classes))
    assert read(RING, None, column([-1, 0, 1, 2])).classes == ["0", "1", "2"]


@given(st.lists(st.none() | st.integers(0, 12), max_size=30), st.sampled_from(["", "nan"]))
def test_whole_numbers_beside_blanks_keep_their_names_and_order(read, labels, blank):
    labels = [1, *labels]
    data = read(RING, None, column(blank if label is None else float(label) for label in labels))
    assert labels_of(data) == {f"n{node}": str(label) for node, label in enumerate(labels) if label is not None}
    assert data.classes == sorted(data.classes, key=int)


@given(st.lists(st.sets(st.integers(0, 3), min_size=1), max_size=12), st.sampled_from(" ,\t"))
def test_rows_of_any_length_list_classes(read, sets, separator):
    sets = [{1}, {0, 2, 3}, *sets]
    text = "".join(separator.join([f"n{node}", *map(str, labels)]) + "\n" for node, labels in enumerate(sets))
    with pytest.raises(ValueError, match=r"--multi-label|more cells"):
        read(RING, None, text)
    expected = {f"n{node}": set(map(str, labels)) for node, labels in enumerate(sets)}
    assert labels_of(read(RING, None, text, multi_label=True)) == expected


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("text", ["0\n1\n1\n0\n", "label\n0\n1\n1\n0\n", "0\n0\n1\n1\n0\n"])
def test_line_i_is_the_class_of_node_i(read, first, text):
    edges = "from, to\n" + "".join(f"{node}, {node + 1}\n" for node in range(first, first + 3))
    assert labels_of(read(edges, None, text)) == {str(node): name for node, name in enumerate("0110", first)}


def test_a_column_of_ids_is_no_column_of_labels(read):
    with pytest.raises(ValueError, match="no labels beside the ids"):
        read("1 2\n", None, "id\n1\n2\n")


def test_a_gap_in_labels_without_ids_is_refused(read):
    with pytest.raises(ValueError, match="line 3: an empty line"):
        read("1 2\n2 3\n", None, "0\n\n1\n")


def test_one_hot_rows_are_classes_and_other_flags_are_several(read):
    assert read("1 2\n0 2\n", None, np.array([[0, 1], [1, 0], [-1, -1]])).labels.tolist() == [1, 0, -1]
    assert read("1 2\n0 2\n", None, np.array([[1, 1], [1, 0], [0, 0]])).labels.tolist() == [[1, 1], [1, 0], [0, 0]]


def test_an_archive_names_its_classes(read, file):
    path = file("g.npz", lambda path: np.savez(path, adj=np.eye(3, k=1), y=[1, 0, 1], class_names=["cat", "dog"]))
    assert labels_of(read(path, None, path)) == {"0": "dog", "1": "cat", "2": "dog"}
