"""Making installed packages look absent. A None in sys.modules would break SciPy."""

import sys


class _Filter:
    def __init__(self, finder, hidden):
        self.finder, self.hidden = finder, hidden

    def find_spec(self, name, *arguments):
        return None if name in self.hidden else self.finder.find_spec(name, *arguments)

    def __getattr__(self, name):
        return getattr(self.finder, name)


def hide(*modules):
    assert not set(modules) & set(sys.modules)
    sys.meta_path[:] = [_Filter(finder, modules) for finder in sys.meta_path]
