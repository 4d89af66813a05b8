"""Running code and commands as a user would, in a process of their own."""

import os
import subprocess
import sys
from textwrap import dedent


def _run(arguments, env):
    return subprocess.run(
        [sys.executable, *arguments], capture_output=True, text=True, timeout=300, env=os.environ | env
    )


def python(code, **env):
    """The standard output of a program that must succeed."""
    result = _run(["-c", dedent(code)], env)
    assert result.returncode == 0, result.stderr
    return result.stdout


def pprgat(*arguments, **env):
    return _run(["-m", "pprgat", *map(str, arguments)], env)
