"""A fork server whose functions misbehave, for the tests of helper processes."""

import ctypes
import os
import time

import numpy as np

from tensorwire.cpu.kernels.library_calls import fork_server

calls = []


def echo(*arrays):
    return arrays


def count_calls():
    calls.append(None)
    return np.array(len(calls)), np.array("TENSORWIRE_API_KEYS" in os.environ)


def allocate(nbytes):
    return (np.empty(nbytes, "u1")[:1],)


def crash():
    ctypes.string_at(0)


def overwrite(x):
    x[...] = 0
    return (x,)


def return_objects():
    return (np.array([None]),)


def never_end():
    time.sleep(600)


def unlisted():
    return (np.zeros(1),)


if __name__ == "__main__":
    allowed = "echo count_calls allocate crash overwrite return_objects never_end"
    fork_server.serve({f"{__spec__.name}:{name}" for name in allowed.split()})
