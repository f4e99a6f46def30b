# SPDX-License-Identifier: GPL-2.0
"""The results as Markdown tables, with a verdict wherever there is a target."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median

from .plan import CONTENDERS, CROWDS, WORKLOADS
from .results import Ratio, Results

SPEED_TARGETS = {
    "read-4k": {"c": 1.20, "c-tuned": 1.10},
    "write-4k": {"c": 1.40, "c-tuned": 1.10},
    "read-4k-32": {"c": 1.15, "c-tuned": 1.05},
    "write-4k-32": {"c": 1.25, "c-tuned": 1.05},
    "read-1m": {"c": 1.03, "c-tuned": 1.01},
    "write-1m": {"c": 1.03, "c-tuned": 1.01},
    "stat": {"c": 1.10, "c-tuned": 1.10},
    "create": {"c": 1.10, "c-tuned": 1.10},
    "list": {"c": 1.10, "c-tuned": 1.10},
}
_MEMORY_TARGETS = {"light": ("lightly used", 0.25), "loaded": ("after load at depth 32", 0.5)}
_SCALE_TARGETS = {
    "memory": ("crowd", "the server's KiB per connection", 1.0),
    "in_use": ("crowd", "the same, less free room in slabs", 1.0),
    "cost": ("scale", "µs per GETATTR", 1.1),
}
_RECOVERY_TARGETS = {
    "outage": ("seconds from the link's return to I/O", 1.5),
    "restart": ("seconds from the server's return to I/O", 1.5),
    "connects": ("connects per connection once it listens, of 16", 2),
}
_MULTIPATH_TARGETS = {"2": 1.8, "4": 3.4}
_STALL_TARGET = 5
_COUNTS = {
    "mrs": "MRs",
    "client_requests": "client WRs",
    "server_requests": "server WRs",
    "client_completions": "client CQEs",
    "server_completions": "server CQEs",
    "packets": "packets",
    "wakeups": "nfsd wake-ups",
}
# Title, metric, the workloads of which the worst counts, and the limit.
_COUNT_TARGETS = (
    ("packets per 1 MiB", "packets", ("read-1m", "write-1m"), 272),
    ("client work requests per 1 MiB", "client_requests", ("read-1m", "write-1m"), 2),
    ("nfsd wake-ups per small RPC", "wakeups", ("read-4k", "write-4k", "stat"), 1),
    ("allocations by the module per warm RPC", "allocations", ("",), 0),
    ("allocations by the RDMA core per warm RPC", "core_allocations", ("",), None),
)

Row = Sequence[str]


def _table(title: str, header: Row, rows: Sequence[Row]) -> str:
    if not rows:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(header, *rows)]
    lines = [header, ["-" * width for width in widths], *rows]
    padded = (" | ".join(map(str.ljust, line, widths)) for line in lines)
    return f"### {title}\n\n" + "".join(f"| {line} |\n" for line in padded)


def _number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 1000 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def _verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def _ratio(ratio: Ratio) -> str:
    spread = f" ({ratio.low:.2f}–{ratio.high:.2f})" if ratio.low != ratio.high else ""
    return f"{ratio.value:.{2 if spread else 3}f}{spread}"


def _contenders(results: Results, part: str) -> list[str]:
    return [name for name in CONTENDERS if results.select(part=part, contender=name)]


def _titles(names: Sequence[str]) -> list[str]:
    return [CONTENDERS[name].title for name in names]


def cases(results: Results, part: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield the title of each workload and version that a part has, and its samples' fields."""
    for name, workload in WORKLOADS.items():
        versions = results.distinct("version", part=part, workload=name)
        # Raw verbs have no version, and need a row of their own only if nothing else ran.
        for version in [version for version in versions if version] or versions:
            title = f"{workload.title}, v{version}" if version else workload.title
            yield title, {"part": part, "workload": name, "version": version}


def _rates(results: Results, names: Sequence[str], case: dict[str, str]) -> list[str]:
    plain = {**case, "version": ""}
    return [
        _number(results.value(contender=it, **(plain if it == "verbs" else case))) for it in names
    ]


def _speed(results: Results) -> str:
    names = _contenders(results, "speed")
    bases = [name for name in ("c", "c-tuned") if name in names and "rs" in names]
    rows = []
    for title, case in cases(results, "speed"):
        row = [title, *_rates(results, names, case)]
        for base in bases:
            ratio, target = results.ratio("rs", base, **case), SPEED_TARGETS[case["workload"]][base]
            row += (
                [_ratio(ratio), f"{target:.2f} {_verdict(ratio.value >= target)}"]
                if ratio
                else ["", ""]
            )
        rows.append(row)
    against = [cell for title in _titles(bases) for cell in (f"÷ {title}", "target")]
    return _table("Operations per second", ["workload", *_titles(names), *against], rows)


def _relative(results: Results, part: str, base: str, title: str) -> str:
    """One contender's rates, and the others' as ratios to them."""
    names = _contenders(results, part)
    others = [name for name in names if name not in (base, "verbs")] if base in names else []
    plain = [name for name in names if name not in others]
    rows = []
    for label, case in cases(results, part):
        row = [label, *_rates(results, plain, case)]
        for name in others:
            ratio = results.ratio(name, base, **case)
            row.append(_ratio(ratio) if ratio else "")
            if ratio and base == "c" and CONTENDERS[name].client.module and ratio.low != ratio.high:
                row[-1] += f" {_verdict(ratio.high >= 1)}"
        rows.append(row)
    return _table(
        title, ["workload", *(f"{it}, per s" for it in _titles(plain)), *_titles(others)], rows
    )


def _counts(results: Results) -> str:
    metrics = [name for name in _COUNTS if results.select(part="counts", metric=name)]
    rows = [
        [title, CONTENDERS[name].title]
        + [_number(results.value(contender=name, metric=metric, **case)) for metric in metrics]
        for title, case in cases(results, "counts")
        for name in _contenders(results, "counts")
    ]
    return _table(
        "Work for each operation", ["workload", "module", *map(_COUNTS.__getitem__, metrics)], rows
    )


def _worst(results: Results, name: str, metric: str, workloads: Sequence[str]) -> float | None:
    case = {"part": "counts", "contender": name, "metric": metric}
    values = (results.value(workload=workload, **case) for workload in workloads)
    return max((value for value in values if value is not None), default=None)


def _count_targets(results: Results) -> str:
    names = _contenders(results, "counts")
    rows = []
    for title, metric, workloads, limit in _COUNT_TARGETS:
        worst = {name: _worst(results, name, metric, workloads) for name in names}
        ours, verdict = worst.get("rs"), ""
        if ours is not None and limit is not None:
            verdict = f"{limit} {_verdict((round(ours, 2) if limit else ours) <= limit)}"
        if any(value is not None for value in worst.values()):
            rows.append([title, *map(_number, worst.values()), verdict])
    return _table("Counts with a target", ["worst workload's", *_titles(names), "target"], rows)


def _memory(results: Results) -> str:
    names = _contenders(results, "memory")
    rows = []
    for metric, (title, limit) in _MEMORY_TARGETS.items() if names else ():
        values = [
            _number(results.value(part="memory", contender=it, metric=metric)) for it in names
        ]
        ratio = results.ratio("rs", "c", part="memory", metric=metric)
        verdict = (
            [_ratio(ratio), f"{limit:.2f} {_verdict(ratio.value <= limit)}"] if ratio else ["", ""]
        )
        rows.append([title, *values, *verdict])
    header = ["connection", *_titles(names), "Rust ÷ C", "target"]
    return _table("Kernel memory per connection, both ends, KiB", header, rows)


def _scale(results: Results) -> str:
    crowds = [str(count) for count in CROWDS]
    rows = []
    for metric, (part, title, limit) in _SCALE_TARGETS.items():
        for name in _contenders(results, part):
            wanted = {"part": part, "contender": name, "metric": metric}
            values = [results.value(workload=it, **wanted) for it in crowds]
            verdict = ["", ""]
            if values[0] and values[-1]:
                growth = values[-1] / values[0]
                target = f"{limit:.2f} {_verdict(growth <= limit)}" if name == "rs" else ""
                verdict = [f"{growth:.3f}", target]
            rows.append([f"{CONTENDERS[name].title}: {title}", *map(_number, values), *verdict])
    return _table("Many connections", ["connections", *crowds, "ratio", "target"], rows)


def _rcat(results: Results) -> str:
    names = ("rcat", "ib_send_bw")
    ratio = results.ratio(*names, part="rcat")
    values = [_number(results.value(part="rcat", contender=name)) for name in names]
    rows = [[*values, _ratio(ratio)]] if ratio else []
    return _table("A stream of 1 MiB messages, MiB per second", [*names, "ratio"], rows)


def _recovery(results: Results) -> str:
    names = _contenders(results, "recovery")
    rows = []
    for metric, (title, limit) in _RECOVERY_TARGETS.items():
        if not results.select(part="recovery", metric=metric):
            continue
        row, verdict = [title], ""
        for name in names:
            values = [
                it.value for it in results.select(part="recovery", contender=name, metric=metric)
            ]
            row.append(f"{max(values):.2f} (median {median(values):.2f} of {len(values)})")
            if name == "rs":
                verdict = f"{limit} {_verdict(max(values) <= limit)}"
        rows.append([*row, verdict])
    return _table("Recovery, the worst round", ["case", *_titles(names), "target"], rows)


def _multipath(results: Results) -> str:
    names = _contenders(results, "multipath")
    rows = []
    for width in filter(None, results.distinct("workload", part="multipath")):
        row, verdict = [f"MiB per second on {width} × 100 Mbit/s"], ""
        for name in names:
            rate, single = (
                results.value(part="multipath", contender=name, workload=it) for it in (width, "1")
            )
            row.append(_number(rate))
            if rate and single and (target := _MULTIPATH_TARGETS.get(width)):
                row[-1] += f" ({rate / single:.2f}×)"
                if name == "rs":
                    verdict = f"{target}× {_verdict(rate / single >= target)}"
        rows.append([*row, verdict])
    stalls = {it: results.value(part="multipath", contender=it, metric="stall") for it in names}
    if any(stalls.values()):
        ours = stalls.get("rs")
        verdict = f"{_STALL_TARGET} {_verdict(ours <= _STALL_TARGET)}" if ours else ""
        rows.append(
            [
                "longest stall, seconds, with 1 of 2 links dead for 10",
                *map(_number, stalls.values()),
                verdict,
            ]
        )
    return _table("One mount on several links", ["case", *_titles(names), "target"], rows)


def _conditions(results: Results) -> str:
    groups: dict[str, list[str]] = {}
    for part, facts in results.conditions.items():
        groups.setdefault("; ".join(f"{key} {it}" for key, it in facts.items()), []).append(part)
    rows = [[", ".join(parts), facts] for facts, parts in groups.items()]
    return _table("Conditions", ["parts", "conditions"], rows)


def render(results: Results) -> str:
    """Return the tables of all the parts that ran."""
    tables = (
        _speed(results),
        _relative(results, "wall", "c", "By the wall clock, as a ratio to C at both ends"),
        _relative(results, "strategies", "rs", "Registration strategies, as a ratio to FRWR"),
        _counts(results),
        _count_targets(results),
        _memory(results),
        _scale(results),
        _rcat(results),
        _recovery(results),
        _multipath(results),
        _conditions(results),
    )
    return "\n".join(filter(None, tables))
