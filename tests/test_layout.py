"""The rooms of the package, and the one direction in which they import each other."""

import ast
from collections import defaultdict
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "influsub_al"
# A room may import only those after it.
ROOMS = ["cli", "local", "server", "label_studio", "sheets", "simulation", "saved", "labelling", "subset"]
ROOMS += ["query", "features", "models", "tables", "estimators", "rows", "influence", "errors"]
FOREIGN = {
    "label_studio": {"sklearn", "scipy", "numpy", "subset", "query", "models", "estimators", "influence"},
    "labelling": {"threading", "concurrent", "httpx", "fastapi"},
    "features": {"httpx", "fastapi"},
    "estimators": {"modAL"},
    "rows": {"modAL"},
    "influence": {"sklearn", "pandas", "pathlib"},
}


def trees(room):
    paths = [*PACKAGE.glob(f"{room}/**/*.py"), *PACKAGE.glob(f"{room}.py")]
    return {path.relative_to(PACKAGE).as_posix(): ast.parse(path.read_text()) for path in paths}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in node.names:
                yield f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name


@pytest.mark.parametrize("room", ROOMS)
def test_imports_point_one_way(room):
    barred = {*ROOMS[: ROOMS.index(room)], *FOREIGN.get(room, ())}
    assert trees(room)
    assert not [
        (path, name)
        for path, tree in trees(room).items()
        for name in imports(tree)
        if name.removeprefix("influsub_al.").partition(".")[0] in barred
        and name != "threading.Lock"  # a source's threads may share the state
    ]


def test_every_room_is_listed_and_stays_small():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(ROOMS)
    assert len(list(PACKAGE.glob("*.py"))) <= 6
    assert sum(len(path.read_text().splitlines()) for path in PACKAGE.glob("label_studio/*.py")) < 1500


def test_the_kinds_know_nothing_of_each_other():
    kinds = [
        path.stem for path in PACKAGE.glob("labelling/kinds/*.py") if path.stem not in ("__init__", "base")
    ]
    for kind in kinds:
        names = imports(ast.parse((PACKAGE / "labelling" / "kinds" / f"{kind}.py").read_text()))
        assert not [name for name in names if ".kinds." in name and ".kinds.base." not in name]


def test_no_type_name_has_two_meanings():
    homes = defaultdict(set)
    for room in ROOMS:
        for path, tree in trees(room).items():
            for node in tree.body:
                target = node.targets[0] if isinstance(node, ast.Assign) else getattr(node, "target", None)
                name = node.name if isinstance(node, ast.ClassDef) else getattr(target, "id", "")
                if name[:1].isupper() and not name.isupper():
                    homes[name].add(path)
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}
