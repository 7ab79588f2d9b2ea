"""Reading the store."""

from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import Tensor, given_array
from tensorwire.ir.references import LOAD, input_name_of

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
