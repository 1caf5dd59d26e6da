"""The training loop that every torch model shares."""

from abc import ABC, abstractmethod
from functools import partial

import numpy as np
import torch
from numpy.random import PCG64
from scipy import special
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from fyke_core.errors import BadInput, MissingData
from fyke_core.options.neural import LoopOptions
from fyke_offline.dataset import Dataset
from fyke_offline.job import Job
from fyke_offline.neural.batches import Batch, Epoch, ending_at
from fyke_offline.neural.tables import Gradients, Table
from fyke_offline.parallel import Pool, Progress

PATIENCE = 2  # epochs without a gain before the last one
MIN_GAIN = 1.003
EXAMPLES_PER_ITEM, MIN_EXAMPLES = 400, 4_200_000
MIN_HELD_OUT, MAX_HELD_OUT = 100, 3000
MAX_RIVALS = 20_000  # items that a held-out one is ranked among
_ROWS_AT_ONCE = 512
_ITEMS_AT_ONCE = 1 << 15


class Model(nn.Module, ABC):
    """Scores an item for a user by the inner product of their vectors."""

    def __init__(self, job: Job, options: LoopOptions) -> None:
        super().__init__()
        self.data = job.data
        if np.count_nonzero(self.data.popularity) < 2:
            raise MissingData("it needs actions on at least two items")
        self.loop_options, self.device = options, _device(job.settings.train.device)
        self.random = np.random.default_rng(job.settings.train.seed)
        torch.manual_seed(job.settings.train.seed)
        self.rates = np.ones(len(self.data.items), np.float32)  # how often an epoch uses each interaction

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """Summed over the examples, so that a table row's step doesn't depend on the batch's size."""

    @abstractmethod
    def user_vectors(self, batch: Batch) -> Tensor:
        """[examples, dimensions]"""

    @abstractmethod
    def item_vectors(self, items: np.ndarray) -> Tensor:
        """[items, dimensions], for distinct items."""

    def forward(self, batch: Batch) -> Tensor:
        return self.loss(batch)

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    @torch.no_grad()
    def all_item_vectors(self) -> np.ndarray:
        self.eval()
        blocks = np.array_split(np.arange(self.data.item_count), self.data.item_count // _ITEMS_AT_ONCE + 1)
        return torch.cat([self.item_vectors(items) for items in blocks]).cpu().numpy()

    @torch.no_grad()
    def users_before(self, positions: np.ndarray) -> Tensor:
        """The user's vector just before each of these interactions."""
        self.eval()
        blocks = np.array_split(positions, len(positions) // _ROWS_AT_ONCE + 1)
        return torch.cat(
            [self.user_vectors(ending_at(self.data, block, self.loop_options.history)) for block in blocks]
        )


def _device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise BadInput(f"can't train on the device `{name}`: {str(error).splitlines()[0]}") from None


class Trainer:
    def __init__(self, model: Model, pool: Pool) -> None:
        self.model, self.options, self._pool = model.to(model.device), model.loop_options, pool
        dense = list(model.parameters())
        self._adam = torch.optim.Adam(dense, fused=True) if dense else None

    def fit(self, progress: Progress) -> int:
        """Train until validation stalls, then once more on everything as the rate falls to zero. Returns the epochs."""
        model, data = self.model, self.model.data
        most = _most_epochs(data, self.options)
        held_out = _held_out(data, model.random)
        used = np.ones(len(data.items), np.bool_)
        used[held_out] = False
        done, stalled, best = 0, 0, 0.0

        def report(share: float) -> None:
            progress((done + share) / most)

        while done < most - 1 and stalled < PATIENCE:
            self.epoch(used, model.rates, (1, 1), report)
            done += 1
            if len(held_out):
                score = validation_score(model, held_out)
                stalled, best = (0, score) if score > best * MIN_GAIN else (stalled + 1, best)
        self.epoch(np.ones_like(used), model.rates, (1, 0), report)
        return done + 1

    def update(self, progress: Progress) -> None:
        """One epoch over the interactions that have a rate. Those just before them are read as history."""
        data, unseen = self.model.data, self.model.rates > 0
        totals = np.concatenate(([0], np.cumsum(unseen)))
        reach = np.minimum(np.arange(len(unseen)) + self.options.history + 1, data.indptr[data.users + 1])
        if unseen.any():
            self.epoch(totals[reach] > totals[:-1], self.model.rates, (0.5, 0), progress)

    def epoch(self, used: np.ndarray, rates: np.ndarray, pace: tuple[float, float], progress: Progress) -> None:
        """`pace` multiplies the learning rates: at the start, and at the end."""
        epoch = Epoch(self.model.data, used, rates, self.options, self.model.random, self._pool.machines)
        self._pool.together(partial(_learn, self.model.train(), self._adam, epoch, pace), progress)
        self.model.eval()


def _learn(
    model: Model, adam: torch.optim.Adam | None, epoch: Epoch, pace: tuple[float, float], rank: int, progress: Progress
) -> None:
    """One replica's part of an epoch. All start from the same weights and take the same steps."""
    options, loss_of = model.loop_options, _replicated(model, rank) if epoch.replicas > 1 else model
    tables = [module for module in model.modules() if isinstance(module, Table)]
    for step, batch in enumerate(epoch.batches(rank)):
        factor = pace[0] + (pace[1] - pace[0]) * step / len(epoch)
        loss_of(batch).backward()
        for gradients in _from_all([table.take_gradients() for table in tables], epoch.replicas):
            for table, of_table in zip(tables, gradients, strict=True):
                table.step(of_table, options.table_learning_rate * factor)
        if adam:
            adam.param_groups[0]["lr"] = options.learning_rate * factor
            adam.step()
            adam.zero_grad()
        progress((step + 1) / len(epoch))


def _replicated(model: Model, rank: int) -> nn.Module:
    """Gives this replica its own negatives and dropout, and averages the dense layers' gradients with the others'."""
    model.random.bit_generator.state = PCG64(model.random.integers(1 << 62) + rank).state  # which samplers share
    torch.manual_seed(model.random.integers(1 << 62))
    if not list(model.parameters()):
        return model
    # The tables are buffers. `static_graph` allows layers that an epoch leaves unused.
    return DistributedDataParallel(model, forward_sync_buffers=False, init_sync=False, static_graph=True)


def _from_all(own: list[Gradients], replicas: int) -> list[list[Gradients]]:
    """Tables are too large to average whole, so replicas exchange the gradients of the rows that they touched."""
    gathered = [own] * replicas
    if replicas > 1:
        distributed.all_gather_object(gathered, own)
    return gathered


def _most_epochs(data: Dataset, options: LoopOptions) -> int:
    """Clicks that are spread over many items need more work than as many clicks on a few."""
    spread = np.exp(special.entr(data.popularity / len(data.items)).sum())  # the effective number of items
    examples = min(max(EXAMPLES_PER_ITEM * spread, MIN_EXAMPLES), options.max_examples)
    return min(max(int(examples / len(data.items)), 1), options.epochs)


def _held_out(data: Dataset, random: np.random.Generator) -> np.ndarray:
    """The last interactions of some users, or none if they would be too few to judge by."""
    lasts = data.indptr[1:][np.diff(data.indptr) >= 3] - 1
    count = min(len(lasts), len(data.items) // 20, MAX_HELD_OUT)
    return random.choice(lasts, count if count >= MIN_HELD_OUT else 0, replace=False)


@torch.no_grad()
def validation_score(model: Model, positions: np.ndarray) -> float:
    """NDCG with no cut-off, which moves more smoothly than recall. A user's other items are not rivals."""
    data = model.data
    items = np.union1d(np.arange(min(data.item_count, MAX_RIVALS)), data.items[positions])  # rows are in random order
    users, vectors = model.users_before(positions), model.item_vectors(items)
    own = data.matrix()[data.users[positions]][:, items]
    targets = model.tensor(np.searchsorted(items, data.items[positions]))
    gains = []
    for start in range(0, len(positions), _ROWS_AT_ONCE):
        block = slice(start, start + _ROWS_AT_ONCE)
        scores = users[block] @ vectors.T
        is_above = (scores >= scores.gather(1, targets[block, None])).cpu().numpy()
        is_above[own[block].nonzero()] = False
        gains.append(1 / np.log2(np.count_nonzero(is_above, axis=1) + 2))
    return float(np.concatenate(gains).mean())
