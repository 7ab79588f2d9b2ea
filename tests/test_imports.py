"""What the source imports: no circles, and nothing that is not declared."""

import ast
import graphlib
import sys
import tomllib
from importlib.metadata import distributions
from pathlib import Path

import grimp
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]


def test_no_import_goes_round_in_a_circle():
    """Even indirectly, or only for types."""
    graph = grimp.build_graph("tensorwire", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100


def imported_names():
    """In full, such as `numpy.fft.rfft`."""
    for path in (ROOT / "service").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.fixture(scope="module")
def providers():
    """The distribution of each outside import. Several share a package such as `opentelemetry`."""
    owners = {
        str(file).removesuffix(".py").removesuffix("/__init__").replace("/", "."): name
        for distribution in distributions()
        for name in [canonicalize_name(distribution.name)]
        for file in distribution.files or ()
        if file.suffix == ".py"
    }

    def owner(name):
        return name and (owners.get(name) or owner(name.rpartition(".")[0]))

    inside = {"tensorwire", *sys.stdlib_module_names}
    return {name: owner(name) for name in imported_names() if name.split(".")[0] not in inside}


@pytest.fixture(scope="module")
def declared():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    return {canonicalize_name(each.name): each.specifier for each in map(Requirement, listed)}


def test_every_library_that_is_imported_is_declared(providers, declared):
    assert {"numpy", "opentelemetry-api", "opentelemetry-sdk"} <= set(providers.values())
    assert {name: owner for name, owner in providers.items() if owner not in declared} == {}


def test_a_library_whose_private_names_are_imported_is_capped(providers, declared):
    private = {owner for name, owner in providers.items() if "._" in name}
    assert [name for name in private if "<" not in str(declared[name])] == []


def test_the_pins_are_what_is_declared(declared):
    pins = [*map(Requirement, (ROOT / "requirements/runtime.txt").read_text().splitlines())]
    assert declared.keys() <= {pin.name for pin in pins}
    for pin in pins:
        (exact,) = pin.specifier
        assert pin.name not in declared or exact.version in declared[pin.name], pin
