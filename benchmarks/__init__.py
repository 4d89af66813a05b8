"""asv benchmarks, and `compare.py`, which measures peers side by side. See docs/speed.md."""
