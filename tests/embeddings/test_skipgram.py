"""One step of the kernel against autograd on the textbook losses."""

import numpy as np
import pytest
import torch
from torch.nn.functional import logsigmoid

from fyke_core.options.embeddings import SkipGramOptions
from fyke_offline.embeddings.inputs import NO_SIDES, Sides
from fyke_offline.embeddings.skipgram import BLOCK, learn_blocks, new_model

ITEMS, WINDOW, NEGATIVES = 60, 3, 4
SEQUENCES = np.repeat([0, 1, 2, 3], [20, 1, 6, 13]).astype(np.int32)  # the middle block starts and ends mid-sequence
SQUARES = 1e6  # so large that Adagrad's step is a known, small multiple of the gradient


def with_features(random):
    """Each item has its ID, a feature with one value, and a feature with two."""
    rows = np.column_stack((np.arange(ITEMS), ITEMS + random.integers(5, size=(ITEMS, 3)))).astype(np.int32)
    values = np.concatenate(([0], np.tile([1, 1, 2], ITEMS).cumsum()))
    return Sides(3 * np.arange(ITEMS + 1), values, rows.ravel(), random.normal(size=3 * ITEMS).astype(np.float32))


@pytest.mark.parametrize("eges", [False, True], ids=["plain", "eges"])
@pytest.mark.parametrize("cbow", [False, True], ids=["skip-gram", "cbow"])
def test_a_step_follows_the_gradient_of_the_log_likelihood(cbow, eges):
    random = np.random.default_rng(0)
    options = SkipGramOptions(8, WINDOW, cbow, NEGATIVES, learning_rate=1, weight_decay=0)
    model = new_model(ITEMS, options, random, with_features(random) if eges else NO_SIDES)
    for table in (model.inputs, model.outputs):
        table.vectors[:], table.squares[:] = 0.5 * random.normal(size=table.vectors.shape), SQUARES
    items, noise = random.permutation(ITEMS)[:40].astype(np.int32), random.integers(ITEMS, size=48, dtype=np.int32)
    learned = model.inputs.vectors, model.outputs.vectors, model.sides.logits
    table, outputs, logits = before = [torch.tensor(array, requires_grad=True) for array in learned]

    inputs = table
    if eges:
        held = table[model.sides.rows.reshape(ITEMS, 4)]
        features = torch.stack((held[:, 0], held[:, 1], held[:, 2:].mean(1)), 1)
        inputs = (logits.view(ITEMS, 3, 1).softmax(1) * features).sum(1)
    likelihood = 0
    for i in range(BLOCK, 2 * BLOCK):
        window = [items[j] for j in range(i - WINDOW, i + WINDOW + 1) if j != i and SEQUENCES[j] == SEQUENCES[i]]
        pairs = [(inputs[items[i]], other) for other in window]
        for hidden, target in [(inputs[window].mean(0), items[i])] if cbow and window else pairs:
            negatives = logsigmoid(-outputs[noise[BLOCK : 2 * BLOCK]] @ hidden).mean()
            likelihood += logsigmoid(outputs[target] @ hidden) + NEGATIVES * negatives
    likelihood.backward()

    learn_blocks(model, items, SEQUENCES, noise, 1, 2)
    steps = [after - start.detach().numpy() for after, start in zip(learned, before, strict=True)]
    np.testing.assert_allclose(steps[0] * SQUARES**0.5, table.grad, atol=0.01)
    np.testing.assert_allclose(steps[1] * SQUARES**0.5, outputs.grad, atol=0.01)
    if eges:
        assert np.corrcoef(steps[2], logits.grad)[0, 1] > 0.9  # its steps are clipped
