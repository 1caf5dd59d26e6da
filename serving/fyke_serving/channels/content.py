"""Items whose features resemble those of the user's latest items, rare features counting most."""

import numpy as np

from fyke_core.kernels import best_first, best_of, kernel
from fyke_core.live.postings import Lists
from fyke_core.scratch import slot_of, summed, table_of
from fyke_serving.channels.base import NOTHING, Channel, Scored, strongest_seeds
from fyke_serving.gate import NO_FILTER
from fyke_serving.query import Query

SEEDS = 10
RECENCY = (0.75 ** np.arange(SEEDS)[::-1]).astype(np.float32)
# Candidates are the latest-indexed items of the weightiest features, which bounds a request's work in any catalogue.
CANDIDATES_PER_RESULT, MIN_CANDIDATES = 3, 400
VISITS_PER_CANDIDATE = 32  # to entries of the index, under a filter


class Content(Channel):
    def retrieve(self, query: Query, count: int) -> Scored:
        postings = query.live.catalogue.postings
        if postings.size == 0 or len(query.seeds) == 0:
            return NOTHING
        lists, size = postings.lists(), query.live.catalogue.size
        taste = _taste(lists, query.seed_rows[-SEEDS:], query.likes[-SEEDS:] * RECENCY[-len(query.seeds) :], size)
        wanted = max(MIN_CANDIDATES, CANDIDATES_PER_RESULT * count)
        if not query.allowed:
            rows = _candidates(lists, taste[0], wanted, NO_FILTER, postings.size)[0]
        else:
            rows = query.allowed.rows
            if len(rows) > 4 * wanted:
                found, is_cut = _candidates(lists, taste[0], wanted, query.allowed.mask, VISITS_PER_CANDIDATE * wanted)
                rows = rows if is_cut and len(found) < count else found
        return best_of(*_resemblance(lists, *taste, rows), count)

    def because(self, query: Query, rows: np.ndarray) -> np.ndarray:
        lists, size, by_seed = query.live.catalogue.postings.lists(), query.live.catalogue.size, {}
        for seed in range(max(len(query.seeds) - SEEDS, 0), len(query.seeds)):
            emphasis = query.likes[seed : seed + 1] * RECENCY[seed - len(query.seeds)]
            by_seed[seed] = _resemblance(lists, *_taste(lists, query.seed_rows[seed : seed + 1], emphasis, size), rows)
        return strongest_seeds(by_seed, rows)


@kernel
def _taste(lists: Lists, seeds: np.ndarray, emphasis: np.ndarray, items: int) -> tuple[np.ndarray, np.ndarray]:
    """The seeds' tokens and their weights, weightiest first."""
    room = 0
    for row in seeds:
        room += lists.spans[row, 1] - lists.spans[row, 0] if row >= 0 else 0
    tokens, weights, size = np.empty(room, np.int32), np.empty(room, np.float32), 0
    for i, row in enumerate(seeds):
        begin, end = (lists.spans[row, 0], lists.spans[row, 1]) if row >= 0 else (0, 0)
        for entry in range(begin, end):
            token = lists.tokens[entry]
            if lists.names[token] and lists.counts[token] > 1:
                rarity = np.log(1 + items / lists.counts[token])
                tokens[size], weights[size] = token, emphasis[i] * rarity * rarity / np.sqrt(end - begin)
                size += 1
    tokens, weights = summed(tokens[:size], weights[:size])
    order = best_first(weights, len(weights))
    return tokens[order], weights[order]


@kernel
def _candidates(
    lists: Lists, tokens: np.ndarray, wanted: int, allowed: np.ndarray, visits: int
) -> tuple[np.ndarray, bool]:
    """Also tells whether a list was left unfinished. Each token takes half of the room and visits that remain."""
    rows, size, is_cut = np.empty(wanted, np.int32), 0, False
    for i, token in enumerate(tokens):
        entry, is_last = lists.heads[token], i == len(tokens) - 1
        end = wanted if is_last else size + (wanted - size + 1) // 2
        spared = visits // 2 if len(allowed) and not is_last else 0
        while entry >= 0 and size < end and visits > spared:
            row = rows[size] = lists.items[entry]
            size += row >= 0 and (len(allowed) == 0 or allowed[row])
            entry, visits = lists.links[entry], visits - 1
        is_cut |= entry >= 0
    return summed(rows[:size], np.zeros(size, np.float32))[0], is_cut


@kernel
def _resemblance(lists: Lists, tokens: np.ndarray, weights: np.ndarray, candidates: np.ndarray) -> Scored:
    """The candidates that share a token, with their scores."""
    rows, scores, size = np.empty_like(candidates), np.empty(len(candidates), np.float32), 0
    table = table_of(tokens)
    for row in candidates:
        score = np.float32(0)
        for entry in range(lists.spans[row, 0], lists.spans[row, 1]):
            position = table[slot_of(table, tokens, lists.tokens[entry])]
            if position >= 0:
                score += weights[position]
        if score > 0:
            rows[size], scores[size] = row, score / np.sqrt(lists.spans[row, 1] - lists.spans[row, 0])
            size += 1
    return rows[:size], scores[:size]
