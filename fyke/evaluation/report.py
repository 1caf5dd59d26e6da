"""A report as a table, and as one HTML file with plots."""

from collections.abc import Sequence
from datetime import UTC, datetime
from html import escape

from fyke.evaluation import Report
from fyke.evaluation.replay import Hour

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2733; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; font-size: 13px; width: 100% }
th, td { padding: .3rem .5rem; text-align: right; border-bottom: 1px solid #dde3e9 }
th:first-child, td:first-child { text-align: left }
svg { width: 100%; max-width: 48rem; font-size: 12px } svg text { fill: #44525f }
"""
_STRONG, _PALE = "#0b6e8a", "#a3b4c0"


def summary(report: Report) -> str:
    cases = "actions" if report.hours else "users"
    return (
        f"{report.protocol.capitalize()}: trained on {report.train_events:,} events, "
        f"scored on {report.cases:,} {cases}. "
        f"The blend uses {', '.join(report.blend)}."
    )


def table(report: Report) -> tuple[list[str], list[list[str]]]:
    """The header and rows."""
    header = ["channel", *(f"{name}@{k}" for k in report.ks for name in ("Recall", "HR", "NDCG"))]
    rows = [
        [
            name,
            *(f"{by_k[k]:.4f}" for k in report.ks for by_k in (scores.recall, scores.hit_rate, scores.ndcg)),
            f"{scores.long_tail_recall[report.ks[-1]]:.4f}",
            f"{scores.coverage:.1%}",
            "" if scores.train_seconds is None else f"{scores.train_seconds:.1f}",
            f"{scores.median_ms:.2f}",
            f"{scores.p99_ms:.2f}",
        ]
        for name, scores in report.scores.items()
    ]
    return [*header, f"tail@{report.ks[-1]}", "coverage", "train s", "p50 ms", "p99 ms"], rows


def page(report: Report) -> str:
    (header, rows), k = table(report), report.ks[-1]
    body = [f"<h1>Fyke evaluation</h1><p>{escape(summary(report))}</p>"]
    body += ["<table>", _row("th", header), *(_row("td", row) for row in rows), "</table>"]
    body += [f"<p>Skipped {escape(name)}: {escape(reason)}.</p>" for name, reason in report.skipped.items()]
    if report.hours:
        body += [f"<h2>Recall@{k} by hour (UTC), live against frozen</h2>", _lines(report.hours)]
    body += [f"<h2>Recall@{k}</h2>", _bars({name: scores.recall[k] for name, scores in report.scores.items()})]
    tail = {name: scores.long_tail_recall[k] for name, scores in report.scores.items()}
    body += [f"<h2>Long-tail recall@{k}</h2>", _bars(tail)]
    head = f'<meta charset="utf-8"><title>Fyke evaluation</title><style>{_STYLE}</style>'
    return f'<!doctype html><html lang="en"><head>{head}</head><body>{"".join(body)}</body></html>'


def _row(tag: str, cells: Sequence[str]) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _bars(values: dict[str, float]) -> str:
    scale, shapes = 500 / (max(values.values()) or 1), []
    for i, (name, value) in enumerate(sorted(values.items(), key=lambda pair: -pair[1])):
        y, colour = 24 * i, _STRONG if name == "blend" else _PALE
        bar = f'<rect x="140" y="{y + 3}" width="{value * scale:.1f}" height="18" fill="{colour}"/>'
        shapes += [_text(132, y + 16, name, "end"), bar, _text(146 + value * scale, y + 16, f"{value:.4f}")]
    return f'<svg role="img" viewBox="0 0 720 {24 * len(values)}">{"".join(shapes)}</svg>'


def _lines(hours: list[Hour]) -> str:
    top = max(0.01, *(max(hour.live, hour.frozen) for hour in hours))
    span = max(hours[-1].start - hours[0].start, 1)
    xs, shapes = [50 + 600 * (hour.start - hours[0].start) / span for hour in hours], []
    for step in range(5):
        y = 220 - 50 * step
        shapes += [f'<path d="M50 {y}H650" stroke="#dde3e9"/>', _text(42, y + 4, f"{top * step / 4:.2f}", "end")]
    for name, colour in (("frozen", _PALE), ("live", _STRONG)):
        ys = [220 - 200 * getattr(hour, name) / top for hour in hours]
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
        shapes += [f'<polyline points="{points}" fill="none" stroke="{colour}" stroke-width="2.5"/>']
        shapes += [
            f'<circle cx="{xs[-1]:.1f}" cy="{ys[-1]:.1f}" r="3" fill="{colour}"/>',
            _text(xs[-1] + 8, ys[-1] + 4, name),
        ]
    for step in range(5):
        moment = datetime.fromtimestamp(hours[0].start + span * step / 4, UTC)
        shapes.append(_text(50 + 150 * step, 240, f"{moment:%b %d %H:%M}", "middle"))
    return f'<svg role="img" viewBox="0 0 720 250">{"".join(shapes)}</svg>'
