"""The page of a finished run: its analysis's view, with what every analysis shows around it."""

from importlib import import_module
from pathlib import Path

from markupsafe import Markup

from anabranch.analysis import Ask
from anabranch_connectors.disk import sync
from anabranch_connectors.fields.partial import in_place_when_whole
from anabranch_connectors.jobs.options import as_typed, options_of
from anabranch_connectors.jobs.request import REPORT, Choice, Task
from anabranch_connectors.jobs.results import open_result, read_summary
from anabranch_dashboard.analyses.shown import Shown
from anabranch_dashboard.layout import Part, card, heading, join, notice, table, wrap
from anabranch_dashboard.pages import Screen
from anabranch_dashboard.shell import offline_page

STYLES = Path(__file__).with_name("analyses.css")


def result_screen(task: Task, shown: Shown, actions: Part = "") -> Screen:
    page = import_module(f"{__package__}.{task.analysis}")
    notes = shown.summary.get("notes", [])
    body = join(
        title_row(task, shown.summary.get("headline", ""), actions),
        notice(Markup("<br>").join(notes)) if notes else "",
        page.view(shown),
        settings_card(task),
    )
    return Screen(title(task), body, "Jobs", [STYLES, *getattr(page, "ASSETS", [])])


def write_report(task: Task, folder: Path, ask: Ask) -> None:
    """Draws the result in `folder` as one offline file beside it."""
    with open_result(folder) as result, in_place_when_whole(folder / REPORT) as partial:
        shown = Shown(result, read_summary(folder), task.typed_options(), ask, live=False)
        partial.write_text(offline_page(result_screen(task, shown)), encoding="utf-8")
        sync(partial)


def title(task: Task) -> str:
    return f"{task.analysis.capitalize()} analysis of {task.source}"


def title_row(task: Task, subtitle: str, actions: Part) -> Part:
    return wrap(Markup('<div class="title-row">'), [heading(title(task), subtitle), actions])


def settings_card(task: Task) -> Part:
    chosen = task.chosen()
    rows = [(o.name, as_typed(chosen[o.name]), o.description) for o in options_of(Choice) if o.name in chosen]
    if task.reference:
        rows.append(
            ("reference", ", ".join(Path(file.path).name for file in task.reference), "A second input.")
        )
    for option in options_of(type(task.typed_options())):
        rows.append(
            (
                option.name.replace("_", " "),
                as_typed(task.options.get(option.name, option.default)) or "not set",
                option.description,
            )
        )
    return card("Settings", table(["Option", "Value", "Meaning"], rows))
