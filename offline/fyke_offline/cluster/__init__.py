"""Training on a Ray cluster. Ray is an optional extra, and is imported only when an address is given."""

import importlib.util
import os
from contextlib import AbstractContextManager, nullcontext

from fyke_core.errors import BadInput
from fyke_core.options.train import TrainOptions
from fyke_offline.parallel import LOCAL, Pool


def open_pool(options: TrainOptions) -> AbstractContextManager[Pool]:
    """The cluster that the settings name, or else this machine."""
    if options.ray is None:
        return nullcontext(LOCAL)
    if importlib.util.find_spec("ray") is None:
        raise BadInput("training on a Ray cluster needs Fyke's `ray` extra: pip install 'fyke[ray]'")
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # it reports a plain SIGTERM as a crash
    from fyke_offline.cluster.pool import connected

    return connected(options.ray, options.device)
