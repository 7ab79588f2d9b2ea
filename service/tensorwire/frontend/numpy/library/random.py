"""`numpy.random`, which `frontend/random/` serves."""

from tensorwire.frontend.numpy.library.registry import MODULES, namespace
from tensorwire.frontend.random import NUMPY_MODULES

MODULES.update(NUMPY_MODULES)
MODULES["numpy"]["random"] = namespace("numpy.random")
