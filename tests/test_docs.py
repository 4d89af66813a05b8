"""The Python examples in the docs run, each page's in order."""

import re
from pathlib import Path

import pytest
from processes import python

ROOT = Path(__file__).parents[1]
PAGES = {
    str(path.relative_to(ROOT)): "\n".join(re.findall(r"```python\n(.*?)```", path.read_text(), re.DOTALL))
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
} | {str(path.relative_to(ROOT)): path.read_text() for path in sorted(ROOT.glob("examples/*.py"))}


@pytest.mark.parametrize("page", [page for page, code in PAGES.items() if code])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert python(PAGES[page] + "\nprint('finished')").endswith("finished\n")
