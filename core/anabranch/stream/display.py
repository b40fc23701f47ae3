"""Results as HTML, for notebooks. It is static, takes the notebook's colours, and escapes users' names.

The results import this module, so it reads them by their attributes and does not import their types.
"""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from anabranch.intake.variables import Variable
from anabranch.stream.sentences import counted

MOST_ROWS = 10
MOST_NAMES = 12
# Okabe and Ito's colours, which stay apart for colour-blind readers, on light pages and on dark ones.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442")
GREY = "#999"


class _Markup(str):
    """A cell that is HTML already."""


def group_html(result: Any) -> str:
    facts = [
        counted(len(result.labels), "record"),
        counted(len(result.variables), "variable"),
        f"window {result.window}",
    ]
    if result.gaps:
        facts.append(counted(result.gaps, "gap"))
    if not result.taught:
        facts.append("too small to learn from, so only labelled")
    rows = [
        (
            _space_name(space.id),
            _names(space.variables) if space.id else "all",
            len(space.clusters),
            space.outliers,
            _size_bar(space),
        )
        for space in (result.full, *result.subspaces)
    ]
    table = _table(("Space", "Variables", "Clusters", "Outliers", "Records by cluster"), rows)
    return _card(f"Group {result.group:,}", facts, table, _findings_table(result.findings))


def window_html(window: Any) -> str:
    facts = [
        "open" if window.open else "closed",
        _groups(window.first_group, window.last_group),
        counted(window.records, "record"),
    ]
    rows = [("Full space", "all", window.clusters, window.outliers)]
    rows += [
        (_space_name(space.id), _names(space.variables), space.clusters, space.outliers)
        for space in window.subspaces
    ]
    return _card(
        f"Window {window.id:,}",
        facts,
        _line(window.change.sentence),
        *(
            _line(f"From group {change.began_group:,}: {change.sentence}")
            for change in window.amendments[-3:]
        ),
        _table(("Space", "Variables", "Clusters", "Outliers"), rows),
        _line(f"In no subspace: {_names(window.unlinked)}") if window.unlinked else "",
        _line(f"Idle: {_names(window.idle)}") if window.idle else "",
    )


def finding_html(finding: Any) -> str:
    facts = [f"score {finding.score:.2f}", _groups(finding.first_group, finding.last_group)]
    return _card(
        _kind(finding),
        [*facts, "still lasts"] if finding.active else facts,
        _line(finding.sentence),
        _line(f"Variables: {_names(finding.variables)}") if finding.variables else "",
        _line(f"Sample rows: {_names(finding.rows)}") if finding.rows else "",
    )


def stream_html(stream: Any) -> str:
    window = stream.window
    if window is None:
        return _card("SubspaceStream", ["no group yet"])
    return _card(
        "SubspaceStream",
        [
            counted(stream.records, "record"),
            counted(stream.groups, "group"),
            counted(window.id + 1, "window"),
        ],
        *map(_line, stream.notices),
        *(
            _line(f"{name} is left out: {reason}.")
            for name, reason in list(stream.left_out.items())[:MOST_ROWS]
        ),
        window_html(window),
        _findings_table(stream.findings),
    )


def _card(title: str, facts: Iterable[str], *parts: str) -> str:
    heading = f'<b>{escape(title)}</b> <span style="opacity:.7">{escape(" · ".join(facts))}</span>'
    return f'<div style="margin:.6em 0"><div>{heading}</div>{"".join(parts)}</div>'


def _line(text: str) -> str:
    return f'<div style="margin:.25em 0">{_text(text)}</div>'


def _text(text: str) -> str:
    # Notebooks typeset what lies between two dollar signs, unless each stands in an element of its own.
    return escape(text).replace("$", "<span>$</span>")


def _table(heads: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    sides = ["right" if isinstance(cell, int | float) else "left" for cell in rows[0]]

    def row(tag: str, cells: Sequence[object]) -> str:
        shown = (
            f'<{tag} style="text-align:{side};padding:.2em .7em">{_cell(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(shown)}</tr>"

    body = "".join(row("td", cells) for cells in rows[:MOST_ROWS])
    rest = _line(f"and {len(rows) - MOST_ROWS:,} more") if len(rows) > MOST_ROWS else ""
    return (
        f'<table style="margin:.4em 0"><thead>{row("th", heads)}</thead><tbody>{body}</tbody></table>{rest}'
    )


def _cell(value: object) -> str:
    if isinstance(value, int | float):
        return f"{value:.2f}" if isinstance(value, float) else f"{value:,}"
    text = str(value)
    if isinstance(value, _Markup):
        return value
    return _text(text) if len(text) > 24 else f'<span style="white-space:nowrap">{_text(text)}</span>'


def _findings_table(findings: Sequence[Any]) -> str:
    ranked = sorted(findings, key=lambda finding: -finding.score)
    rows = [
        (_kind(item), float(item.score), _groups(item.first_group, item.last_group), item.sentence)
        for item in ranked
    ]
    return _table(("Finding", "Score", "When", "What"), rows) if rows else ""


def _size_bar(space: Any) -> _Markup:
    largest = sorted(space.clusters[:, :2].tolist(), key=lambda cluster: -cluster[1])[: len(COLOURS)]
    parts = [
        (f"cluster {id}", size, colour) for (id, size), colour in zip(sorted(largest), COLOURS, strict=False)
    ]
    parts.append(("other clusters and outliers", len(space.labels) - sum(size for _, size in largest), GREY))
    spans = "".join(
        f'<span title="{name}: {counted(size, "record")}" style="display:inline-block;height:.9em;'
        f'width:{12 * size / len(space.labels):.3f}em;background:{colour}"></span>'
        for name, size, colour in parts
    )
    return _Markup(f'<span style="white-space:nowrap">{spans}</span>')


def _space_name(space: int) -> str:
    return f"Subspace {space}" if space else "Full space"


def _names(names: Sequence[Variable]) -> str:
    shown = ", ".join(map(str, names[:MOST_NAMES]))
    return shown if len(names) <= MOST_NAMES else f"{shown} and {len(names) - MOST_NAMES:,} more"


def _groups(first: int, last: int) -> str:
    return f"group {first:,}" if first == last else f"groups {first:,} to {last:,}"


def _kind(finding: Any) -> str:
    return finding.kind.replace("_", " ").capitalize()
