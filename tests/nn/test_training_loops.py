"""The features of real training loops change no result beyond rounding."""

import contextlib

import pytest
import torch
from torch.utils.data import DataLoader

import pllkit
from tests.support import CLASSES, ROWS, sets

X = torch.randn(ROWS, 3, generator=torch.Generator().manual_seed(0))


def train(*, half=False, amp=False, accumulate=1, compiled=False, **loader):
    """Return the weights, the confidence and the sets after a few epochs with an updater."""
    torch.manual_seed(0)
    system = torch.nn.ModuleList([torch.nn.Linear(3, CLASSES), pllkit.ProdenLoss(ROWS, CLASSES)])
    model, loss_fn = system.half() if half else system
    updater = pllkit.FredisUpdater(sets(), remove_threshold=0.2)
    optimizer = torch.optim.SGD(model.parameters(), 0.3)
    scaler = torch.amp.GradScaler("cpu", init_scale=256.0, enabled=amp)

    def step(x, mask, index):
        logits = model(x.to(model.weight.dtype))
        loss = loss_fn(logits, mask, index)
        loss_fn.update(logits, mask, index)
        return logits, loss

    step = torch.compile(step, fullgraph=True) if compiled else step
    batches = DataLoader(pllkit.IndexedDataset(X), batch_size=6 // accumulate, **loader)
    for _ in range(3):
        for number, (index, x) in enumerate(batches, 1):
            with torch.autocast("cpu", torch.float16) if amp else contextlib.nullcontext():
                logits, loss = step(x, updater.candidates[index], index)
            scaler.scale(loss / accumulate).backward()
            if number % accumulate == 0:
                scaler.step(optimizer)
                scaler.update()
                optimizer.zero_grad()
            updater.observe(logits.softmax(-1), index)
        updater.step()
    return model.weight.float(), loss_fn.state_dict()["table.values"], updater.candidates


@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"amp": True}, 3e-3),
        ({"half": True}, 3e-3),
        ({"accumulate": 3}, 1e-6),
        ({"compiled": True}, 1e-6),
        ({"num_workers": 2, "multiprocessing_context": "fork"}, 0),
        ({"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True}, 0),
    ],
    ids=["autocast and scaler", "half", "accumulation", "compile", "fork", "spawn"],
)
@pytest.mark.filterwarnings("ignore:os.fork")
def test_the_result_is_the_plain_loops(options, tolerance):
    torch.compiler.reset()
    (*tensors, candidates), (*expected, expected_candidates) = train(**options), train()
    torch.testing.assert_close(tensors, expected, atol=tolerance, rtol=0)
    assert candidates == expected_candidates != sets()


def test_an_iterable_dataset_is_refused():
    with pytest.raises(TypeError, match="indexed by row"):
        pllkit.IndexedDataset(row for row in X)
