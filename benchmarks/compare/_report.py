"""Comparisons as Markdown tables and a chart."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path
from statistics import geometric_mean

from pprcore._helpers.files import atomic_path

from ..measure import Comparison

FASTER, SLOWER = "#1f6fb2", "#c8401e"


def duration(seconds: float) -> str:
    unit, size = next(((unit, size) for unit, size in (("s", 1), ("ms", 1e-3)) if seconds >= size), ("µs", 1e-6))
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 9.95 else 1 if ratio >= 0.995 else 2}f}×"


def _by_job_and_peer(rows: Sequence[Comparison]) -> dict[tuple[str, str], list[Comparison]]:
    """In order of appearance, with a job's peers together."""
    jobs, groups = [row.job for row in rows], {}
    for row in sorted(rows, key=lambda row: jobs.index(row.job)):
        groups.setdefault((row.job, row.peer), []).append(row)
    return groups


def _table(header: Sequence[str], alignment: str, rows: Iterable[Sequence[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, *rows)]
    return "".join(f"| {line} |\n" for line in lines).replace("\n", f"\n|{alignment}|\n", 1)


def summary(rows: Sequence[Comparison]) -> str:
    lines = []
    for (job, peer), group in _by_job_and_peer(rows).items():
        ends = (pick(group, key=attrgetter("ratio")) for pick in (min, max))
        mean = times(geometric_mean(row.ratio for row in group))
        lines.append([job, peer, str(len(group)), mean, *(f"{times(row.ratio)} ({row.case})" for row in ends)])
    return _table(["Job", "Peer", "Cases", "Geometric mean", "Lowest", "Best"], "---|---|--:|--:|---|---", lines)


def markdown(rows: Sequence[Comparison], unfinished: Sequence[str] = ()) -> str:
    pieces = ["A ratio is the peer's time over ours.\n", summary(rows)]
    if unfinished:
        pieces.append(f"**Cases are missing:** {', '.join(unfinished)} stopped early.\n")
    pieces.append("![Each case's ratio, by job and peer](speed.png)\n")
    for job in dict.fromkeys(row.job for row in rows):
        lines = [
            [row.case, row.peer, duration(row.our_seconds), duration(row.their_seconds), times(row.ratio), row.note]
            for row in rows
            if row.job == job
        ]
        header = ["Case", "Peer", "Ours", "Theirs", "Ratio", "Note"]
        pieces += [f"## {job[:1].upper()}{job[1:]}\n", _table(header, "---|---|--:|--:|--:|---", lines)]
    return "\n".join(pieces)


def chart(rows: Sequence[Comparison], path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    groups = _by_job_and_peer(rows)
    figure = Figure(figsize=(10, 1.3 + 0.34 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for line, group in enumerate(groups.values()):
        ratios = [row.ratio for row in group]
        mean = geometric_mean(ratios)
        axes.hlines(line, min(ratios), max(ratios), color="0.8", zorder=1)
        axes.scatter(
            ratios, [line] * len(ratios), 22, [FASTER if ratio >= 1 else SLOWER for ratio in ratios], alpha=0.6
        )
        axes.scatter(mean, line, 170, "black", marker="|", linewidths=2)
        axes.text(1.01, line, times(mean), va="center", transform=axes.get_yaxis_transform())
    axes.axvline(1, color="0.3", linestyle="--", linewidth=1)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=99))
    axes.xaxis.set_major_formatter("{x:,g}×")
    axes.xaxis.set_minor_formatter("")
    axes.set_yticks(range(len(groups)), [f"{job} vs {peer}" for job, peer in groups], parse_math=False)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.set_xlabel("The peer's time over ours. A dot is a case; a bar and its figure are the geometric mean.")
    axes.grid(axis="x", color="0.92")
    axes.set_axisbelow(True)
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.suptitle("How many times faster PPRGAT is")
    with atomic_path(path) as draft:
        figure.savefig(draft, dpi=120)


def write(rows: Sequence[Comparison], unfinished: Sequence[str], folder: Path) -> None:
    with atomic_path(folder / "speed.md") as draft:
        draft.write_text(markdown(rows, unfinished), encoding="utf-8")
    chart(rows, folder / "speed.png")
