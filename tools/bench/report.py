#!/usr/bin/env python3
"""Compares the JSON of kiln-bench with that of peers.py: Markdown tables on stdout, and a chart."""

import argparse
import json
import statistics
import sys
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEER_KEYS = {"PyTorch eager": "eager_us", "CuPy": "cupy_us", "Inductor": "inductor_us", "CUB": "cub_us"}
SWEEPS = {"sweep": "Pointwise", "row_sweep": "Reductions, rows and scans"}
# The chart's columns, and the sections in each.
COLUMNS = [
    {"model": "A language model of 8B", "user": "Users' own kernels", "expressions": "Fused expressions"},
    {"rows": "Single ops"},
]

# Each has its own marker too, so that the chart reads without colour.
STYLES = {
    "kiln": ("#d55e00", "o"),
    "PyTorch eager": ("#0072b2", "s"),
    "CuPy": ("#009e73", "^"),
    "Inductor": ("#8e6bb8", "D"),
    "CUB": ("#444444", "v"),
}

# A slower peer is drawn here, with its figure beside it, so that one outlier doesn't squeeze the rest.
CHART_EDGE = 20


@dataclass(frozen=True)
class Row:
    name: str
    section: str
    megabytes: float
    target: float | None
    # Time over floor, for kiln and for each peer that ran.
    ratios: dict[str, float]


def join_rows(kiln: dict[str, Any], peers: dict[str, Any]) -> list[Row]:
    rows = []
    for row in kiln.get("rows", []):
        peer_row = peers.get("rows", {}).get(row["name"], {})
        times = {"kiln": row["time_us"]} | {peer: peer_row.get(key) for peer, key in PEER_KEYS.items()}
        ratios = {who: time / row["floor_us"] for who, time in times.items() if time}
        rows.append(Row(row["name"], row["section"], row["bytes"] / 1e6, row.get("target"), ratios))
    return rows


def markdown_table(header: list[str], body: list[list[str]]) -> str:
    alignment = ["---"] + ["--:"] * (len(header) - 1)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, alignment, *body])


def rows_table(rows: list[Row]) -> str:
    def cell(row: Row, who: str) -> str:
        if who not in row.ratios:
            return ""
        text = f"{row.ratios[who]:.2f}"
        return f"**{text}**" if text == f"{min(row.ratios.values()):.2f}" else text

    def cells(row: Row) -> list[str]:
        target = f"{row.target:.2f}" if row.target else ""
        return [
            f"`{row.name}`",
            f"{row.megabytes:.0f}",
            cell(row, "kiln"),
            target,
            *(cell(row, peer) for peer in PEER_KEYS),
        ]

    return markdown_table(["Workload", "MB", "kiln", "Target", *PEER_KEYS], [cells(row) for row in rows])


def sweeps_table(kiln: dict[str, Any]) -> str:
    body = [
        [title, str(sweep["calls"]), *(f"{sweep[key]:.2f}" for key in ("median", "p95", "worst"))]
        for section, title in SWEEPS.items()
        if (sweep := kiln.get(section))
    ]
    return markdown_table(["Sweep", "Calls", "Median", "95th percentile", "Worst"], body)


def latency_table(kiln: dict[str, float], peers: dict[str, dict[str, float] | None]) -> str:
    figures = kiln | {f"{name} {dtype}": time for name, times in peers.items() for dtype, time in (times or {}).items()}
    return markdown_table(["Latency", "Figure"], [[f"`{name}`", f"{value:.3g}"] for name, value in figures.items()])


def calls_table(calls: list[dict[str, Any]], eager_us: dict[str, float | None]) -> str:
    groups: dict[str, dict[str, float]] = defaultdict(dict)
    for call in calls:
        ratios = groups[call["name"].partition("/")[0]]
        if call["time_us"] and (eager := eager_us.get(call["name"])):
            ratios[call["name"]] = call["time_us"] / eager

    body = []
    for group, ratios in groups.items():
        if not ratios:
            body.append([group, "0", "", "", "", "", ""])
            continue
        values = sorted(ratios.values())
        figures = [statistics.geometric_mean(values), statistics.median(values), values[0], values[-1]]
        worst = max(ratios, key=ratios.__getitem__)
        body.append([group, str(len(values)), *(f"{figure:.2f}" for figure in figures), f"`{worst}`"])
    return markdown_table(["Group", "Calls compared", "Geometric mean", "Median", "Best", "Worst", "Worst call"], body)


def draw_column(axes: Any, sections: dict[str, str], rows: list[Row]) -> None:
    # A section's title takes a line that has no points.
    lines: list[Row] = []
    for section, title in sections.items():
        if members := [row for row in rows if row.section == section]:
            lines += [Row(title, "", 0, None, {}), *members]
    for who, (colour, marker) in STYLES.items():
        points = [(row.ratios[who], y) for y, row in enumerate(lines) if who in row.ratios]
        if points:
            # kiln is a ring, so that it never hides a peer that ties with it.
            size, fill = (90, "none") if who == "kiln" else (22, colour)
            xs, ys = zip(*points, strict=True)
            shown = [min(x, CHART_EDGE) for x in xs]
            axes.scatter(shown, ys, s=size, label=who, marker=marker, facecolors=fill, edgecolors=colour, zorder=3)
            for x, y in points:
                if x > CHART_EDGE:
                    place = CHART_EDGE / 1.04 / 1.5 ** sum(other > x for other in lines[y].ratios.values())
                    axes.text(place, y, f"{x:.0f} →", color=colour, fontsize=8, ha="right", va="center")

    ratios = [1.0, *(min(ratio, CHART_EDGE) for row in rows for ratio in row.ratios.values())]
    ticks = [0.5, 1, 1.5, 2, 3, 5, 10, CHART_EDGE]
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlim(min(ratios) / 1.1, max(ratios) * 1.15)
    axes.minorticks_off()
    axes.set_yticks(range(len(lines)), [row.name for row in lines], fontsize=9)
    for label, row in zip(axes.get_yticklabels(), lines, strict=True):
        if row.ratios:
            label.set(family="monospace")
        else:
            label.set(weight="bold", fontsize=10)
    axes.set_ylim(len(lines) - 0.4, -0.6)
    axes.axvline(1, color="#888888", linewidth=1)
    axes.grid(color="#e8e8e8")
    axes.set_axisbelow(True)
    axes.tick_params(length=0)
    axes.set_frame_on(False)


def draw_chart(rows: list[Row], gpu: str, path: Path) -> None:
    # Imported here, so that the tables need only the standard library.
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 9), layout="constrained")
    legend: dict[str, Any] = {}
    for axes, sections in zip(figure.subplots(1, len(COLUMNS)), COLUMNS, strict=True):
        draw_column(axes, sections, rows)
        markers, names = axes.get_legend_handles_labels()
        legend.update(zip(names, markers, strict=True))
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=len(STYLES), frameon=False)
    figure.supxlabel(f"Time over the memory-bandwidth floor on {gpu} (lower is better)", fontsize=10)

    # With fixed ids and no date, the same figures give the same file.
    with rc_context({"svg.hashsalt": "kiln"}):
        figure.savefig(path, facecolor="white", metadata={"Date": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kiln", type=Path, help="the output of kiln-bench --json")
    parser.add_argument("peers", type=Path, help="the output of peers.py")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="write a chart, as .svg or .png; needs matplotlib")
    parser.add_argument("--model", type=Path, metavar="FILE", help="the --out of language_model.py, as one more row")
    arguments = parser.parse_args()
    kiln, peers = json.loads(arguments.kiln.read_text()), json.loads(arguments.peers.read_text())
    models = [json.loads(arguments.model.read_text())] if arguments.model else []
    for other in (peers, *models):
        if kiln["gpu"] != other["gpu"]:
            sys.exit(f"report.py: kiln ran on {kiln['gpu']} and the rest on {other['gpu']}, so they can't be compared")

    if rows := join_rows(kiln, peers) + [Row(**model["row"]) for model in models]:
        print(
            f"Time over floor on {kiln['gpu']} (copy: {kiln['copy_gbs']:.0f} GB/s). The lowest in each row is bold.\n"
        )
        print(rows_table(rows), end="\n\n")
        if arguments.chart:
            draw_chart(rows, kiln["gpu"], arguments.chart)
    if any(section in kiln for section in SWEEPS):
        print("Time over floor, for seeded random calls.\n")
        print(sweeps_table(kiln), end="\n\n")
    if kiln.get("latency"):
        print(latency_table(kiln["latency"], peers.get("latency", {})), end="\n\n")
    if kiln.get("calls"):
        print("kiln's time over PyTorch eager's. Under 1, kiln is faster.\n")
        print(calls_table(kiln["calls"], peers.get("calls", {})))


if __name__ == "__main__":
    main()
