"""The paper's table: reproducing it, searching its recipes and varying the depth."""
