"""Settings of the channels trained in torch."""

from fyke_core.options.base import Options


class TwoTowerOptions(Options):
    pass


class MfOptions(Options):
    pass


class YoutubeDnnOptions(Options):
    pass


class DeepRetrievalOptions(Options):
    pass
