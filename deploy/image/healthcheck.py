"""Exits with 0 if the server in this container is ready. The image has no curl."""

import os
import sys
from http.client import HTTPConnection

# On Linux, a connection to 0.0.0.0 or :: goes to that family's loopback address.
host = os.environ.get("TENSORWIRE_HOST", "").strip() or "127.0.0.1"
# The server also ignores the tcp:// value that a container link gives this variable.
port = os.environ.get("TENSORWIRE_PORT", "").strip()
connection = HTTPConnection(host, int(port) if port.isdigit() else 8000, timeout=4)
try:
    connection.request("GET", "/health/ready")
    reply = connection.getresponse()
except OSError as error:
    sys.exit(f"The server does not answer: {error}")
if reply.status != 200:
    sys.exit(reply.read().decode())
