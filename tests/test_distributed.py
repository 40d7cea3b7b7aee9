"""Two real processes under torchrun match one process on the joined batches."""

import pytest
import torch

from tests.distributed_worker import SPLITS, System, train
from tests.support import ROWS, UPDATERS, advance, batch, everything, feed, same, states, torchrun

pytestmark = pytest.mark.xdist_group("distributed")


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("distributed")
    torch.save(advance(everything(), range(4)), folder / "start.pt")
    torchrun("-m", "tests.distributed_worker", folder)
    return [torch.load(folder / f"rank{rank}.pt", weights_only=True) for rank in range(2)]


def assert_all_hold(ranks, key, expected):
    assert same(ranks[0][key], ranks[1][key])
    for name, state in expected.items():
        if name in UPDATERS:
            assert ranks[0][key][name] == state
        else:  # vector instructions round by a row's place in its batch
            torch.testing.assert_close(ranks[0][key][name], state, atol=1e-6, rtol=1e-6)


def test_unequal_and_empty_batches_with_repeats_go_on_from_one_processs_checkpoint(ranks):
    assert_all_hold(ranks, "joined", advance(everything(), range(4 + len(SPLITS))))


def test_a_checkpoint_of_two_processes_goes_on_in_one(ranks):
    parts, unbroken = everything(), everything()
    for name, state in ranks[1]["joined"].items():
        parts[name].load_state_dict(state)
    resumed, expected = advance(parts, range(11, 15)), advance(unbroken, range(15))
    assert_all_hold([{"later": resumed}] * 2, "later", expected)


def test_syncing_can_be_turned_off(ranks):
    for rank in range(2):
        assert same(ranks[rank]["unsynced"], advance(everything(), range(rank + 1)))


def test_a_step_on_a_whole_table_takes_rank_zeros(ranks):
    updater = everything()["fredis_updater"]
    updater.step(batch(0, ROWS).logits.softmax(-1))
    assert ranks[0]["whole table"] == ranks[1]["whole table"] == updater.state_dict()


def test_training_with_the_loss_inside_ddp(ranks):
    system = System()
    train(system, map(batch, range(5)))
    assert_all_hold(ranks, "inside ddp", system.state_dict())


def test_a_rank_with_fewer_batches_keeps_up_under_join(ranks):
    parts = everything()
    for step in range(3):
        for name, part in parts.items():
            feed(name, part, batch(step), 0)
    assert_all_hold(ranks, "fewer batches", states(parts))


def test_the_losses_in_a_sharded_model_survive_a_distributed_checkpoint(ranks):
    losses = {name: part for name, part in everything().items() if name not in UPDATERS}
    assert_all_hold(ranks, "distributed checkpoint", advance(losses, range(3)))


def test_the_group_beside_nccl_has_the_jobs_timeout(ranks):
    assert ranks[0]["side timeout"] == 345
