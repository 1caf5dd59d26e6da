"""Settings of the neighbour channels."""

from fyke_core.options.base import Options


class ItemCfOptions(Options):
    pass


class SwingOptions(Options):
    pass


class UserCfOptions(Options):
    pass
