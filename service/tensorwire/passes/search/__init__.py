"""Makes one `Search` step of those that score a stored matrix's rows and select the best few.

It stands in the place of the selection. So a step that may fail leaves a `Checkpoint`, as it would
for blocks, if another that may fail would otherwise overtake it.
"""

from collections.abc import Hashable, Sequence

from tensorwire.core.dtypes import BOOL, is_float
from tensorwire.cpu.lowering import may_refuse
from tensorwire.cpu.lowering.products import summation_order
from tensorwire.ir.graph import Graph, Node, Step, graph_of
from tensorwire.ir.nested import Cut
from tensorwire.ir.op import Pattern, View
from tensorwire.ops.ordering.sorting import Argsort, TopK
from tensorwire.ops.reductions.rows import Locating
from tensorwire.passes.blocks import checkpoint_for
from tensorwire.passes.blocks.groups import Group
from tensorwire.passes.blocks.paths import Path
from tensorwire.passes.search.scores import Query, Score, Scores
from tensorwire.passes.search.selections import Selections
from tensorwire.passes.search.step import Search
from tensorwire.request.sources import Source
from tensorwire.search.formula import COLUMN, Formula, Term
from tensorwire.search.rounding import GROUP
from tensorwire.search.sketch import MOST_WIDTH

# A smaller matrix is scanned whole in the time that it takes to use a sketch.
LEAST_ELEMENTS = 1 << 21
# Candidates are scored at most this many at a time, and a matrix has more rows than that.
MOST_SCORED_AT_ONCE = 1024
# With fewer rows than this for each that is wanted, too few are ruled out.
_ROWS_TO_A_RESULT = 128
# The same for each result of a batch, whose queries are all scored on all its candidates.
_ROWS_TO_A_BATCH_RESULT = 32
_MOST_STEPS = 32
_ROWS_OF_A_CHECKPOINT = 256


def find_searches(graph: Graph) -> Graph:
    for matrix in filter(may_be_sketched, graph.inputs):
        while rewritten := _with_a_search(graph, matrix):
            graph = rewritten
    return graph


def may_be_sketched(tensor: Node | Source) -> bool:
    if not tensor.is_stored:
        return False
    dtype, shape = spec = tensor.spec
    if len(shape) != 2 or not is_float(dtype):
        return False
    is_large = shape[0] > MOST_SCORED_AT_ONCE and spec.size >= LEAST_ELEMENTS
    return is_large and GROUP <= shape[1] <= MOST_WIDTH


def searched_nodes(graph: Graph, with_sorts: bool) -> set[Node]:
    """What searches could leave uncomputed, if it were not to be kept for later."""
    kinds = (TopK, Locating, Argsort) if with_sorts else (TopK, Locating)
    selectors = [step for step in graph.steps if isinstance(step.op, kinds)]
    nodes: set[Node] = set()
    for matrix in filter(may_be_sketched, graph.inputs if selectors else ()):
        scores = Scores(matrix, graph.steps)
        for step in selectors:
            if isinstance(scores.meanings.get(step.arguments[0]), Score):
                nodes.update(scores.makers, step.results if isinstance(step.op, Argsort) else ())
    return nodes


def _with_a_search(graph: Graph, matrix: Node) -> Graph | None:
    scores, selections = Scores(matrix, graph.steps), Selections(graph)
    for step in graph.steps:
        is_reader = step.arguments and step.arguments[0] in scores.makers
        if is_reader and (search := _search_ending_in(step, matrix, scores, selections)):
            return _in_place_of_its_steps(search, graph)
    return None


def _search_ending_in(
    selector: Step, matrix: Node, scores: Scores, selections: Selections
) -> Search | None:
    x, *mask = selector.arguments
    score, (length, width) = scores.meanings[x], matrix.spec.shape
    if not isinstance(score, Score) or (selection := selections.made_by(selector)) is None:
        return None
    queries, k = x.spec.size // length, selection.k
    least_rows = k * max(_ROWS_TO_A_RESULT, _ROWS_TO_A_BATCH_RESULT * queries)
    if selection.axis != scores.axes[x] or not 0 < least_rows <= length:
        return None
    members, picked = _members_for(selector, scores, selections)
    if not 0 < len(members) <= _MOST_STEPS:
        return None

    numbering = _Numbering()
    mask_term = numbering.add(Score(COLUMN, BOOL, operand=mask[0])) if mask else None
    numbering.add(score if selection.largest else Score("negative", score.dtype, (score,)))
    if len(numbering.queries) != 1:
        return None
    if (query := numbering.queries.pop()).node.spec.size != queries * width:
        return None
    body = graph_of([*members, selector], [*selector.results, *picked])
    return Search(
        body=body,
        matrix=matrix,
        query=query,
        operands=tuple(numbering.operands),
        formula=Formula(tuple(numbering.terms), mask_term),
        selection=selection,
        row_axes=tuple(scores.axes[step.results[0]] for step in members),
        scoring_key=_without_length(body, scores, [x, *picked]),
    )


def _members_for(
    selector: Step, scores: Scores, selections: Selections
) -> tuple[list[Step], list[Node]]:
    """The steps that score, and those of their results that are read at the selected positions.

    There are none if anything needs the scores of other rows.
    """
    behind = {selector.arguments[0]}
    for node, step in reversed(scores.makers.items()):
        if node in behind:
            behind.update(step.arguments)
    members: dict[Step, None] = {}
    for node, step in scores.makers.items():
        source = step.arguments[0]
        is_seen_again = isinstance(step.op, View) and scores.makers.get(source) in members
        if node in behind or is_seen_again:
            members[step] = None
    picked = []
    for (node,) in (step.results for step in members):
        others = [s for s in selections.readers[node] if s not in members and s is not selector]
        is_needed_whole = not all(
            selections.reads_only_selected(step, scores.axes[node], selector) for step in others
        )
        is_matrix = not isinstance(scores.meanings[node], Score)
        if node in selections.wanted or is_needed_whole or (others and is_matrix):
            return [], []
        picked += [node] if others else []
    return [*members], picked


class _Numbering:
    """Lists the terms behind some scores, each once."""

    def __init__(self) -> None:
        self.terms: list[Term] = []
        self.operands: list[tuple[Node, bool]] = []
        self.queries: set[Query] = set()
        self._numbers: dict[Score, int] = {}

    def add(self, score: Score) -> int:
        if score not in self._numbers:
            arguments, number = tuple(map(self.add, score.arguments)), score.constant
            if score.operand:
                number = len(self.operands)
                self.operands.append((score.operand, score.name == COLUMN))
            if score.query:
                self.queries.add(score.query)
            self._numbers[score] = len(self.terms)
            self.terms.append(Term(score.name, score.dtype, arguments, score.roundings, number))
        return self._numbers[score]


def _without_length(body: Graph, scores: Scores, outputs: Sequence[Node]) -> Hashable:
    numbers = {node: number for number, node in enumerate(body.inputs)}
    parts: list[Hashable] = []
    for step in body.steps[:-1]:
        (result,), op = step.results, step.op
        axis, through = scores.axes[result], op.axes_through(*step.specs) or ()
        for node, axes in zip(step.arguments, through, strict=True):
            lengths = zip(node.spec.shape, axes, strict=True)
            parts.append(
                (numbers[node], node.spec.dtype, *[(n * (to != axis), to) for n, to in lengths])
            )
        # The parameters of views and products may spell out the length.
        if op.pattern is Pattern.CONTRACTION:
            action = summation_order(op, *step.specs)
        else:
            action = None if isinstance(op, View) else op.key
        parts.append((action, result.spec.dtype, len(result.spec.shape), axis))
        numbers[result] = len(numbers)
    return *parts, *[numbers[node] for node in outputs]


def _in_place_of_its_steps(search: Search, graph: Graph) -> Graph:
    *members, selector = search.body.steps
    cut = Cut(search.matrix.spec.shape[0], _ROWS_OF_A_CHECKPOINT)
    group = Group(members, [Path(search.scoring, cut)], [], None, 0)
    replaced: dict[Step, list[Step]] = {step: [] for step in members}
    is_overtaken = False
    for step in reversed(graph.steps[graph.steps.index(members[0]) : graph.steps.index(selector)]):
        if step not in replaced:
            is_overtaken = is_overtaken or may_refuse(step.op, step.specs)
        elif is_overtaken and may_refuse(step.op, step.specs):
            replaced[step] = [checkpoint_for(step, group)]
    tokens = [checkpoint.results[0] for steps in replaced.values() for checkpoint in steps]
    arguments = *search.body.inputs, *tokens
    replaced[selector] = [Step(search, arguments, search.body.outputs, selector.origin)]
    return graph.with_steps(new for step in graph.steps for new in replaced.get(step, [step]))
