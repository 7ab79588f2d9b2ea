"""The HTTP service: `create_app` gives it as a FastAPI app, and `server.serve` runs that."""

from tensorwire.api.app import create_app

__all__ = ["create_app"]
