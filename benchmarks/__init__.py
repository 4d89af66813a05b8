"""asv's benchmarks and what they share. See docs/speed.md.

`compare/` measures peers side by side, and `reports/` makes the other figures of the docs. Neither has an
``__init__.py``, which keeps asv out of them.
"""
