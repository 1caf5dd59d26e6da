"""Online learning: gradient steps on users' ID embeddings, through the frozen user tower."""

import numpy as np
import torch

from fyke_core.bundle import Part
from fyke_core.settings import Settings
from fyke_core.towers.modules import UserTower
from fyke_core.towers.saved import Profiles, UserIds, read_weights
from fyke_stream.learning import Clicks, Learned

NEGATIVES = 256
MAX_CLICKS = 8  # of one user in one batch: the newest. Earlier ones would have mostly decayed
MAX_LENGTH = 1.0  # of what is learned, beside the history's unit vector
_CLICKS_AT_ONCE = 512


class TowerLearner:
    """Each click is a listwise example: the clicked item against a fixed sample of the catalogue."""

    def __init__(self, part: Part, settings: Settings) -> None:
        meta, self._options = part.meta, settings.channels.two_tower
        self.stamp, self.dimensions = part.info.stamp, meta["dimensions"]
        self.tower = UserTower(self.dimensions, meta["history"], meta["hidden"], dropout=0)
        self.tower.load_state_dict({name: torch.tensor(w) for name, w in read_weights(part, "user_tower.").items()})
        self.tower.eval().requires_grad_(False)
        self._items, self._vectors = part.table, part.array("vectors")
        self._profiles, self._ids = Profiles(part), UserIds(part)
        self._history, self._temperature = meta["history"], meta["temperature"]
        shares = part.array("clicks") ** self._options.negative_power
        shares /= shares.sum()
        drawn = np.random.default_rng(self.stamp).choice(len(shares), NEGATIVES, p=shares)
        self.negatives = torch.tensor(self._vectors[drawn] / self._temperature)
        self.log_p = torch.tensor(np.log(NEGATIVES * shares[drawn]), dtype=torch.float32)

    def step(self, clicks: Clicks) -> Learned:
        positions = np.flatnonzero(clicks.new)
        users = np.searchsorted(clicks.indptr, positions, side="right") - 1
        counts = np.bincount(users, minlength=len(clicks.user_keys))
        later = np.cumsum(counts)[users] - np.arange(len(users)) - 1  # new clicks of the same user after this one
        positions, users, later = (column[later < MAX_CLICKS] for column in (positions, users, later))
        rows = self._items.rows(clicks.keys)
        profiles = self._profiles.of(clicks.cities, clicks.fields)
        ids = self._ids.of(clicks.user_keys) + clicks.embeddings
        vectors, gradients = np.empty((2, len(users), self.dimensions), np.float32)
        lengths = np.minimum(positions - clicks.indptr[users], self._history)
        order = np.argsort(lengths)  # like lengths together need less padding
        for start in range(0, len(order), _CLICKS_AT_ONCE):
            block = order[start : start + _CLICKS_AT_ONCE]
            encoded = self._encode(positions[block], lengths[block], rows, clicks.likes, profiles[users[block]])
            vectors[block], gradients[block] = self._gradients(encoded, ids[users[block]], rows[positions[block]])

        is_known, kept = rows[positions] >= 0, 1 - self._options.online_decay
        sizes = (self._options.online_learning_rate * kept**later * is_known).astype(np.float32)
        embeddings = clicks.embeddings * (kept**counts).astype(np.float32)[:, None]
        torch.from_numpy(embeddings).index_add_(
            0, torch.from_numpy(users), torch.from_numpy(-sizes[:, None] * gradients)
        )
        embeddings /= np.maximum(np.linalg.norm(embeddings, axis=1, keepdims=True) / MAX_LENGTH, 1)
        # The gradient of a click's score with respect to its item's embedding is the user's vector.
        return Learned(embeddings, clicks.keys[positions[~is_known]], vectors[~is_known])

    def _encode(
        self, positions: np.ndarray, lengths: np.ndarray, rows: np.ndarray, likes: np.ndarray, profiles: np.ndarray
    ) -> torch.Tensor:
        """The users, without their ID embeddings, just before these clicks."""
        distances = np.arange(max(lengths.max(), 1))
        earlier = np.maximum(positions[:, None] - 1 - distances, 0)
        earlier_rows = rows[earlier]
        weights = likes[earlier] * ((distances < lengths[:, None]) & (earlier_rows >= 0))
        inputs = (self._vectors.take(earlier_rows, axis=0), weights[:, None], distances[None], profiles[:, None])
        with torch.no_grad():
            return self.tower.encode(*map(torch.from_numpy, inputs))[:, 0]

    def _gradients(self, encoded: torch.Tensor, ids: np.ndarray, clicked: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The users' vectors, and the gradient of each click's loss with respect to its user's ID embedding."""
        leaves = torch.from_numpy(ids).requires_grad_()
        users = self.tower.with_id(encoded, leaves)
        with torch.no_grad():
            # The softmax's gradient: the item that the user was expected to click, less the one they did.
            expected = torch.addmm(self.log_p, users, self.negatives.T, beta=-1).softmax(dim=1) @ self.negatives
            errors = expected - torch.from_numpy(self._vectors[clicked] / np.float32(self._temperature))
        return users.detach().numpy(), torch.autograd.grad((users * errors).sum(), leaves)[0].numpy()
