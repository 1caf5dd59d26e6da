"""Losses, one value an example. Scores come in as cosines or logits, so no loss knows a tower."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from fyke_offline.neural.samplers import Shared


def pointwise(positive: Tensor, negatives: Tensor, counted: Tensor, temperature: float) -> Tensor:
    """Binary cross-entropy of cosines [n] and [n, k]. `counted` [n, k] is false for a negative to leave out."""
    wrong = functional.softplus(negatives / temperature) * counted
    return functional.softplus(-positive / temperature) + wrong.sum(dim=1)


def hinge(positive: Tensor, negatives: Tensor, counted: Tensor, margin: float) -> Tensor:
    return ((negatives + margin - positive[:, None]).relu() * counted).mean(dim=1)


def logistic(positive: Tensor, negatives: Tensor, counted: Tensor, temperature: float) -> Tensor:
    return (functional.softplus((negatives - positive[:, None]) / temperature) * counted).mean(dim=1)


def squared(positive: Tensor, interest: Tensor, zeros: Tensor) -> Tensor:
    return (interest - positive).square() + zeros.square().sum(dim=1)


def listwise(positive: Tensor, rivals: Tensor) -> Tensor:
    """Softmax cross-entropy, from the positive's logit and the log-sum-exp of the negatives'."""
    return functional.softplus(rivals - positive)


def sampled_softmax(users: Tensor, positives: Tensor, negatives: Tensor, shared: Shared) -> Tensor:
    """The listwise loss with logits `user · item - log p(item)`, over negatives [m, d] that all n examples share."""
    log_p, positive_log_p = (torch.as_tensor(p, device=users.device) for p in (shared.log_p, shared.positive_log_p))
    rivals = _LogSumExp.apply(users, negatives, -log_p, shared.masked)
    return listwise((users * positives).sum(dim=1) - positive_log_p, rivals)


def contrastive(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """Each row of one view must pick out its own row of the other."""
    own = torch.arange(len(first), device=first.device)
    return functional.cross_entropy(first @ second.T / temperature, own, reduction="none")


class _LogSumExp(torch.autograd.Function):
    """Of `users @ items.T + bias` by row. That matrix is most of training's work, so it is made once, in place."""

    @staticmethod
    def forward(context: Any, users: Tensor, items: Tensor, bias: Tensor, masked: tuple[np.ndarray, ...]) -> Tensor:
        logits = torch.addmm(bias, users, items.T)
        logits[tuple(torch.as_tensor(index, device=users.device).long() for index in masked)] = -torch.inf
        top = logits.amax(dim=1, keepdim=True).clamp_(min=-1e4)  # finite even if a whole row is masked
        odds = logits.sub_(top).exp_()
        totals = odds.sum(dim=1, keepdim=True).clamp_(min=1)
        context.save_for_backward(users, items, odds, totals)
        return (top + totals.log())[:, 0]

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor, None, None]:
        users, items, odds, totals = context.saved_tensors
        scale = gradients[0][:, None] / totals
        return (odds @ items) * scale, odds.T @ (users * scale), None, None
