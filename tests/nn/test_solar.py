"""SoLar's targets where the authors' code gives NaN."""

import torch

from pllkit.methods._solar import SolarLoss


def test_a_class_that_is_nobodys_candidate_is_left_out(device):
    logits = torch.randn(8, 4, generator=torch.Generator().manual_seed(0)).to(device)
    mask = (torch.arange(4, device=device) < 3).expand(8, 4)
    target = SolarLoss(8, 4).to(device).select(logits, mask).target.cpu()
    torch.testing.assert_close(target.sum(1), torch.ones(8))
    torch.testing.assert_close(target.mean(0), torch.tensor([1 / 3, 1 / 3, 1 / 3, 0]), atol=1e-3, rtol=0)


def test_targets_stay_on_their_sets_at_extreme_logits(device):
    logits = torch.tensor([[1e4, -1e4, 0], [0, 200, -torch.inf], [-torch.inf, 0, 1]], device=device).half()
    mask = torch.tensor([[0, 1, 1], [1, 0, 0], [0, 1, 1]], device=device).bool()
    loss_fn = SolarLoss(3, 3, queue_size=2).to(device)
    for _ in range(2):  # with the queue empty, then full
        target = loss_fn.select(logits, mask).target
        torch.testing.assert_close((target * mask).sum(1).cpu(), torch.ones(3))
        loss_fn.update(logits, mask, torch.arange(3))
