"""Settings of the sequence and graph embedding channels."""

from fyke_core.options.base import Options


class Item2VecOptions(Options):
    pass


class DeepWalkOptions(Options):
    pass


class Node2VecOptions(Options):
    pass


class EgesOptions(Options):
    pass
