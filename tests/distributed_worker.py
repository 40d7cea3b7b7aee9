"""What each of two real processes does for test_distributed.py."""

import os
import sys
from datetime import timedelta
from types import SimpleNamespace
from unittest.mock import patch

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.algorithms.join import Join
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel

import pllkit
from pllkit._distributed import _host_group
from tests.support import CLASSES, ROWS, STATEFUL, WIDTH, advance, batch, everything, feed, states

SPLITS = [3, 1, 6, 0, 4, 3, 5]  # of each step's six rows, how many rank 0 has


def share(b, rank, split):
    return SimpleNamespace(**{name: part[split:] if rank else part[:split] for name, part in vars(b).items()})


class System(torch.nn.Module):
    """A model with its loss inside, where DDP would broadcast a buffer."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.model, self.loss_fn = torch.nn.Linear(WIDTH, CLASSES), pllkit.ProdenLoss(ROWS, CLASSES)

    def forward(self, b):
        logits = self.model(b.features)
        loss = self.loss_fn(logits, b.mask, b.index)
        self.loss_fn.update(logits, b.mask, b.index)
        return loss


def train(system, batches):
    optimizer = torch.optim.SGD(system.parameters(), 0.5)
    for b in batches:
        system(b).backward()
        optimizer.step()
        optimizer.zero_grad()


def sharded():
    """A sharded model that holds every stateful loss and a teacher."""
    layer = torch.nn.Linear(WIDTH, CLASSES)
    parts = {name: method.make() for name, method in STATEFUL.items()}
    model = torch.nn.ModuleDict({"layer": layer, "teacher": pllkit.EmaTeacher(layer), **parts})
    fully_shard(layer, mesh=init_device_mesh("cpu", (2,)))
    return model, parts


def through_distributed_checkpoint(folder):
    """Return the losses' states, after a trip through the files of ``torch.distributed.checkpoint``."""
    (model, parts), (restored, restored_parts) = sharded(), sharded()
    for step in range(3):
        for name, part in parts.items():
            feed(name, part, share(batch(step), dist.get_rank(), 3), step)
    dcp.save(get_model_state_dict(model), checkpoint_id=folder)
    state = get_model_state_dict(restored)
    dcp.load(state, checkpoint_id=folder)
    set_model_state_dict(restored, state)
    assert torch.equal(restored["layer"].weight.full_tensor(), model["layer"].weight.full_tensor())
    return states(restored_parts)


def main(folder):
    dist.init_process_group("gloo", timeout=timedelta(seconds=345))
    rank, results = dist.get_rank(), {}

    parts = everything()
    for name, state in torch.load(f"{folder}/start.pt").items():
        parts[name].load_state_dict(state)
    for step, split in enumerate(SPLITS, 4):
        for name, part in parts.items():
            feed(name, part, share(batch(step), rank, split), step)
    results["joined"] = states(parts)

    results["unsynced"] = advance(everything(sync=False), range(rank + 1))

    updater = everything()["fredis_updater"]
    updater.step(batch(rank, ROWS).logits.softmax(-1))
    results["whole table"] = updater.state_dict()

    system = System()
    train(DistributedDataParallel(system), [share(batch(step), rank, 3) for step in range(5)])
    results["inside ddp"] = system.state_dict()

    parts, model = everything(), DistributedDataParallel(torch.nn.Linear(WIDTH, 1))
    with Join([model, *parts.values()]):
        for step in range(1 + 2 * rank):
            model(batch(step).features).sum().backward()
            for name, part in parts.items():
                feed(name, part, batch(step) if step else share(batch(0), rank, 3), 0)
    results["fewer batches"] = states(parts)

    results["distributed checkpoint"] = through_distributed_checkpoint(f"{folder}/sharded")

    with patch.object(dist, "get_backend_config", return_value="cuda:nccl"):
        results["side timeout"] = _host_group()._get_backend(torch.device("cpu")).options._timeout.total_seconds()

    torch.save(results, f"{folder}/rank{rank}.pt")
    dist.destroy_process_group()


if __name__ == "__main__":
    main(sys.argv[1])
    os._exit(0)  # torch's mesh and wrappers keep the group's threads alive, which can abort an orderly exit
