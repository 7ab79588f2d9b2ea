"""From a request's fields to a call that uses entries, and from that to one that can run."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tensorwire.core.arrays import Array
from tensorwire.engine.calls import program_or_pipeline, sources_of
from tensorwire.errors import TensorwireError, pointer_to, quote, suggest
from tensorwire.formats.binary_request import name_lone_input
from tensorwire.formats.files import UNNAMED
from tensorwire.frontend.program import Program, as_python_reads
from tensorwire.frontend.update import WRITTEN, Update
from tensorwire.ir.references import Reference, input_name_of
from tensorwire.ir.tracer import Call, Recipe, Tracer, Value
from tensorwire.request.fields import Fields, invalid_request, unique
from tensorwire.request.sources import Source
from tensorwire.request.validation import validate_envelope
from tensorwire.store.entry import Entry, MappedEntry
from tensorwire.store.failures import no_entry
from tensorwire.store.fields import EntryEvaluateFields, UpdateFields
from tensorwire.store.updates import updated


@dataclass(frozen=True)
class OnEntry(Program):
    """A program that is to have an entry's tensors in scope."""

    entry: str = ""
    # Whether the entry's own program stands in for `text`.
    runs_own: bool = False
    # Whether a lone input is to take the name that the program needs, as a .npy file's does.
    names_are_loose: bool = False

    def recipe_for(self, entry: MappedEntry | None) -> Program:
        if entry is None:
            raise no_entry(self.entry)
        if not self.runs_own:
            return Program(self.text, self.outputs, seed=self.seed)
        if entry.program is None:
            detail = f"The entry {quote(self.entry)} has no program; send one, or store one."
            raise invalid_request(detail, "/program")
        return Program(entry.program, self.outputs, seed=self.seed)


class Revision:
    """What the latest run of one request's update made of its entry."""

    before: MappedEntry | None = None
    # None if it changed nothing.
    after: Entry | None = None

    def __init__(self, name: str) -> None:
        self.name = name

    def take(self, results: Mapping[str, Array]) -> tuple[Entry, dict[str, Array]]:
        """The entry as it will be, and the outputs that are for the caller."""
        outputs = {name: array for name, array in results.items() if not name.startswith(WRITTEN)}
        written = {n.removeprefix(WRITTEN): a for n, a in results.items() if n not in outputs}
        self.after = updated(self.name, self.before, written) if written else None
        entry = self.after or self.before
        assert entry is not None
        return entry, outputs


@dataclass(frozen=True)
class UpdateOfEntry(OnEntry):
    save: tuple[str, ...] = ()
    revision: Revision = field(kw_only=True)

    def recipe_for(self, entry: MappedEntry | None) -> Program:
        if not (entry or self.save):
            refusal = no_entry(self.entry)
            refusal.detail += " To create it, name its tensors in `save`."
            raise refusal
        stored = tuple(entry.tensors) if entry else ()
        return Update(self.text, self.outputs, self.entry, stored, self.save, seed=self.seed)


def _names(given: list[str] | None) -> tuple[str, ...]:
    return tuple(unique((name, None) for name in given or ()))


def _take_unnamed(fields: Fields, names_are_loose: bool) -> Fields:
    """A .npy file's tensor, which has no name that could be validated yet."""
    return fields.pop("inputs") if names_are_loose and UNNAMED in fields["inputs"] else {}


def evaluation(entry: str, fields: Fields, names_are_loose: bool = False) -> Call:
    unnamed = _take_unnamed(fields, names_are_loose)
    given = validate_envelope(EntryEvaluateFields, fields)
    outputs = _names(given.outputs) or None
    recipe = OnEntry(
        given.program or "", outputs, entry, given.program is None, names_are_loose, seed=given.seed
    )
    return Call(recipe, sources_of(unnamed or given.inputs))


def planned(fields: Fields) -> Call:
    """For `/v1/plan`, whose `entry` puts an entry's tensors in scope."""
    if (entry := fields.pop("entry", None)) is None:
        return program_or_pipeline(fields)
    if not isinstance(entry, str):
        raise invalid_request("entry must be an entry's name.", "/entry")
    # Generated clients write a list that was never set as an empty one.
    if fields.get("steps") in (None, []):
        fields.pop("steps", None)
    return evaluation(entry, fields)


def update(revision: Revision, fields: Fields, names_are_loose: bool = False) -> Call:
    unnamed = _take_unnamed(fields, names_are_loose)
    given = validate_envelope(UpdateFields, fields)
    outputs, save = _names(given.outputs) or None, _names(given.save)
    recipe = UpdateOfEntry(
        given.program,
        outputs,
        revision.name,
        False,
        names_are_loose,
        save,
        revision=revision,
        seed=given.seed,
    )
    return Call(recipe, sources_of(unnamed or given.inputs))


class _InSpace(NamedTuple):
    """Spaces share no plan, so that a quick answer tells nothing of another space's entries."""

    recipe: Recipe
    space: str
    references: tuple[Reference, ...] = ()

    @property
    def nbytes(self) -> int:
        return self.recipe.nbytes

    @property
    def runs_eagerly(self) -> bool:
        return self.recipe.runs_eagerly

    @property
    def output_names(self) -> Sequence[str]:
        return self.recipe.output_names

    def trace(self, tracer: Tracer) -> dict[str, Value]:
        return self.recipe.trace(tracer)


def _with_tensors_of(
    entry: MappedEntry | None, given: OnEntry, program: Program, inputs: dict[str, Source]
) -> dict[str, Source]:
    if given.names_are_loose:
        inputs = name_lone_input(program.text, inputs, entry.names_in_scope if entry else ())
    if entry is None:
        return inputs
    for name in inputs:
        if as_python_reads(name) in entry.names_in_scope:
            detail = f"The entry {quote(entry.name)} has a tensor {quote(name)}; rename the input."
            raise invalid_request(detail, pointer_to("inputs", name))
    return inputs | entry.sources


def bound_call(
    space: str, call: Call, recipe: Recipe, entries: Mapping[str, MappedEntry | None]
) -> Call:
    """A call of `recipe`, which stands for the call's own, with its stored tensors as inputs."""
    sources = dict(call.inputs)
    if isinstance(call.recipe, OnEntry) and isinstance(recipe, Program):
        sources = _with_tensors_of(entries[call.recipe.entry], call.recipe, recipe, sources)
    for reference in recipe.references:
        try:
            sources |= _loaded(reference, entries[reference.entry])
        except TensorwireError as error:
            raise reference.origin.blame(error) from None
    return Call(_InSpace(recipe, space), sources)


def _loaded(reference: Reference, entry: MappedEntry | None) -> dict[str, Source]:
    """By their names as inputs. Only a program can take several, which it gets as a dict."""
    if entry is None:
        raise no_entry(reference.entry)
    first, *others = entry.sources
    if reference.tensor is None and others and reference.origin.line:
        return {input_name_of(f"{entry.name}/{n}"): each for n, each in entry.sources.items()}
    if reference.tensor is None and others:
        detail = (
            f"The entry {quote(entry.name)} has {1 + len(others)} tensors; name one, as in "
            f"{quote(f'{entry.name}/{first}', 260)}."
        )
        raise invalid_request(detail)
    name = first if reference.tensor is None else reference.tensor
    if name not in entry.sources:
        detail = f"The entry {quote(entry.name)} has no tensor {quote(name)}."
        raise TensorwireError("NOT_FOUND", detail + suggest(name, entry.sources))
    return {input_name_of(reference.path): entry.sources[name]}
