"""One progress bar for the whole project."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(description: str, total: int, shown: bool) -> Iterator[Callable[..., None]]:
    """Yield ``advance(steps, note="")``. The bar goes to standard error."""
    if not shown:
        yield lambda steps, note="": None
        return
    from rich.console import Console  # slow to import
    from rich.progress import Progress, TextColumn

    columns = *Progress.get_default_columns(), TextColumn("{task.fields[note]}", markup=False)
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total, note="")
        yield lambda steps, note="": bar.update(task, advance=steps, note=note)
        bar.update(task, completed=total)
