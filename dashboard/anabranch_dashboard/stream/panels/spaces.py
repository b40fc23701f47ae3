"""The menu that chooses which space the tables of clusters and outliers are of."""

from markupsafe import Markup

from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

_MOST_LISTED = 300


def space_menu(scene: Scene) -> Markup:
    """The range's subspaces, the newest window's first. A report holds only the full space's tables."""
    if scene.offline:
        return Markup()
    variables = {each.id: each.variables for window in reversed(scene.windows) for each in window.subspaces}
    listed = dict(list(variables.items())[:_MOST_LISTED])
    if scene.space:
        listed.setdefault(scene.space, variables.get(scene.space, []))
    return render("stream/space_menu", listed=listed, chosen=scene.space) if listed else Markup()
