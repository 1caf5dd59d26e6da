"""A plugin that says on standard error whenever Numba compiles a kernel or loads one from disk."""

import sys

from numba.core.dispatcher import Dispatcher

_compile = Dispatcher.compile


def _announced(dispatcher, signature):
    print("kernel", dispatcher.py_func.__module__, dispatcher.py_func.__name__, file=sys.stderr)
    return _compile(dispatcher, signature)


Dispatcher.compile = _announced
