"""Optional dependencies."""

from importlib.util import find_spec


def require(module: str, extra: str) -> None:
    """Raise an error that names the extra, if the module that it installs is missing."""
    if find_spec(module) is None:
        raise ModuleNotFoundError(
            f"This needs {module}, which comes with pprgat's `{extra}` extra. "
            f'In the project\'s folder, run: pip install ".[{extra}]"',
            name=module,
        )
