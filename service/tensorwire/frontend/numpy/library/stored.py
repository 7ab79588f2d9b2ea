"""Reading the store."""

from typing import Any

from tensorwire.frontend.numpy.library.registry import Family
from tensorwire.frontend.numpy.named import TensorTable
from tensorwire.frontend.numpy.refusals import invalid_program
from tensorwire.frontend.numpy.session import session
from tensorwire.frontend.numpy.tensors import given_array
from tensorwire.ir.references import LOAD, input_name_of

family = Family("The store")


@family.add(LOAD)
def load(name: str) -> Any:
    sources = session().tracer.sources
    if input_name_of(name) in sources:
        return _stored(input_name_of(name))
    prefix = input_name_of(f"{name}/")
    if not (names := [each for each in sources if each.startswith(prefix)]):
        raise invalid_program(
            "Entries are fetched before a program runs, so write the name in the call itself, as "
            'in load("docs/vectors").'
        )
    return TensorTable({each.removeprefix(prefix): _stored(each) for each in names})


def _stored(input_name: str) -> Any:
    if input_name in session().being_updated:
        return session().being_updated[input_name]
    return given_array(session().tracer.input(input_name))
