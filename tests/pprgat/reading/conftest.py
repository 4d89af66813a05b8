import pytest

from pprgat.reading import Options, read_graph


@pytest.fixture
def read(tmp_path):
    def read(edges, features=None, labels=None, schema=None, split=None, **options):
        def as_file(name, content):
            if not isinstance(content, str | bytes):
                return content
            path = tmp_path / (f"{name}.json" if content[:1] == "{" else f"{name}.csv")
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
            return path

        read.notes = []
        *files, split = map(as_file, ("edges", "features", "labels", "split"), (edges, features, labels, split))
        return read_graph(*files, Options(**options), schema, read.notes.append, split=split)

    return read


@pytest.fixture
def file(tmp_path):
    """Write text or bytes under a name, or let a library's function write there."""

    def file(name, content):
        if callable(content):
            content(tmp_path / name)
        else:
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return file
