"""No two source files import each other, even indirectly or only for their types."""

import graphlib

import grimp


def test_no_import_goes_round_in_a_circle():
    graph = grimp.build_graph("tensorwire", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports) > 100
