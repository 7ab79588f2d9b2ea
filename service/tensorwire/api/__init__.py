"""The HTTP service: `create_app` gives it as a FastAPI app, and `server.serve` runs that."""

import tensorwire.api.observability.propagators  # noqa: F401 - it must come before FastAPI
from tensorwire.api.app import create_app

__all__ = ["create_app"]
