"""Reading the store."""

from tensorwire.graph.references import LOAD, input_name_of
from tensorwire.language.library.registry import Family
from tensorwire.language.refusals import invalid_program
from tensorwire.language.session import session
from tensorwire.language.tensors import Tensor, given_array

family = Family("The store")


@family.add(LOAD)
def load(name: str) -> Tensor:
    tracer, input_name = session().tracer, input_name_of(name)
    if input_name not in tracer.sources:
        raise invalid_program(
            "Entries are fetched before a program runs, so write the name in the call itself, as "
            'in load("docs/vectors").'
        )
    return session().being_updated.get(input_name) or given_array(tracer.input(input_name))
