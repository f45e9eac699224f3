"""Reads the source of the pages and the API for queries that go around the gate."""

import ast
from pathlib import Path

from django.apps import apps

from truant.accounts.access import Access

ROOT = Path(__file__).parents[2]
GATES = {"visible", "rows", "find", "managed", "find_managed"}
EXCUSED = {
    ("evidence.py", "_is_listed"): "The lists of the service of an issue that `find` gave",
    ("figures.py", "past_figures"): "Of tasks that its callers read through the gate",
    ("folded.py", "without_folded"): "Whether anything is folded only spares a query",
    ("health.py", "monitor"): "It says the same to everyone, and names nothing",
    ("health.py", "schedule"): "Anyone who has not signed in gets only the status",
    ("metric_charts.py", "polled_charts"): "The daily totals of a task that `find` gave",
    ("metrics.py", "_of_the_instance"): "Only an instance-wide role gets it",
    ("task.py", "task_page"): "The queue of a task that `find` gave",
    ("timeline.py", "reported_runs"): "The runs of a task that `find` gave",
    ("timeline.py", "reported_timeline"): "The summary of a task that `find` gave",
}


def _has_owner(model):
    try:
        Access().visible(model.objects.all())
    except TypeError:
        return False
    return True


def _name(call):
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _trees(*folders):
    paths = (path for folder in folders for path in (ROOT / folder).rglob("*.py"))
    return [(path.name, ast.parse(path.read_text())) for path in paths]


def _functions(trees):
    for file, tree in trees:
        yield from ((file, node) for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))


def ungated(trees):
    """The functions that query a team's rows outside the gate, or read with `EVERYTHING`."""
    owned = {model.__name__ for model in apps.get_models() if _has_owner(model)}
    found = set()
    for file, function in _functions(trees):
        calls = [node for node in ast.walk(function) if isinstance(node, ast.Call)]
        inside = {node for call in calls if _name(call) in GATES for node in ast.walk(call)}
        for node in set(ast.walk(function)) - inside:
            if isinstance(node, ast.Attribute) and node.attr == "objects":
                forgets = ast.unparse(node.value) in owned
            else:
                forgets = isinstance(node, ast.Name) and node.id == "EVERYTHING"
            if forgets:
                found.add((file, function.name))
    return found


def test_views_query_nothing_of_a_teams_outside_the_gate():
    folders = ("dashboard/views", "dashboard/api", "dashboard/templatetags")
    assert ungated(_trees(*folders)) == EXCUSED.keys()


def test_it_tells_a_careless_view_from_a_careful_one():
    source = """
def queries(request): return Task.objects.count()
def calls(request): return blind_spots(now, access=EVERYTHING)
def careful(request): return access.visible(Task.objects.all()), blind_spots(now, access=access)
"""
    assert {name for _, name in ungated([("new.py", ast.parse(source))])} == {"queries", "calls"}
