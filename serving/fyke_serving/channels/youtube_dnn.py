"""The items whose output weights best match the YouTube network's view of the user."""

import numpy as np

from fyke_core.ids import keys_of
from fyke_core.keytable import KeyTable
from fyke_core.towers.graph import Graph
from fyke_core.towers.saved import Profiles, read_table
from fyke_serving.channels.base import Source
from fyke_serving.channels.towers import profiles_of
from fyke_serving.channels.vectors import VectorChannel
from fyke_serving.query import Query

_AGE = np.zeros((1, 1, 1), np.float32)  # asks for what is popular at the very end of the training data


class YoutubeDnn(VectorChannel):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._graph, self._profiles = Graph(self.part, "user"), Profiles(self.part)
        self._watched, self._window = self.part.array("watched"), slice(-self.part.meta["history"], None)
        self._word_rows, self._words = KeyTable(self.part.array("word_keys")), read_table(self.part, "words")

    def vector(self, query: Query) -> np.ndarray:
        rows, likes = self.table.rows(query.seeds[self._window]), query.likes[self._window]
        if not len(rows):
            rows, likes = np.array([-1]), np.zeros(1, np.float32)
        history, likes = self._watched[rows], likes * (rows >= 0)
        words = self._word_rows.rows(keys_of(query.record.profile.search_words))
        searches = self._words[words].sum(axis=0) / max(int(np.count_nonzero(words >= 0)), 1)
        profile = profiles_of([query], self._profiles)
        return self._graph(history[None], likes[None, None], searches[None, None], profile[None], _AGE)[0, 0]
