"""Horovod's interface for PyTorch, on three ranks."""

import copy
import json
import weakref

import gangline
import horovod.torch as hvd
import pytest
import torch
from torch import nn
from torch.testing import assert_close

hvd.init()
RANK = hvd.rank()


def case_handles_are_matched_by_name(folder):
    order = [(RANK + step) % 3 for step in range(3)]
    tensors = {n: torch.full((2, 2), n + RANK).T for n in order}
    handles = {n: hvd.allreduce_async_(tensors[n], name=f"n{n}", op=hvd.Sum) for n in order}
    for n, handle in handles.items():
        assert hvd.synchronize(handle) is tensors[n]
        assert tensors[n].tolist() == [[3 * n + 3] * 2] * 2


def case_ragged_shapes_and_gradients(folder):
    mine = torch.full((RANK,), float(RANK), requires_grad=True)
    gathered = hvd.allgather(mine)
    assert gathered.tolist() == [1, 2, 2]
    (gathered * torch.arange(3)).sum().backward()
    assert mine.grad.tolist() == [[], [0], [1, 2]][RANK]
    assert hvd.alltoall(torch.arange(3) + 10 * RANK).tolist() == [RANK, 10 + RANK, 20 + RANK]
    assert hvd.reducescatter(torch.arange(4.0), op=hvd.Sum).tolist() == [[0, 3], [6], [9]][RANK]
    assert hvd.broadcast(torch.tensor([RANK == 2]), 2).item() is True


def case_process_sets(folder):
    ends = hvd.add_process_set([0, 2])
    assert (ends.size(), ends.included()) == (2, RANK != 1)
    if ends.included():
        assert hvd.allreduce(torch.tensor(RANK + 1.0), process_set=ends) == 2
        assert hvd.broadcast(torch.tensor(RANK), 2, process_set=ends) == 2
    assert hvd.remove_process_set(ends)


def case_a_handle_that_outlives_its_process_set_fails(folder):
    ends = hvd.add_process_set([0, 2])
    handles = []
    if ends.included():
        handles.append(hvd.allgather_async(torch.ones(3), name="finished", process_set=ends))
        hvd.allreduce(torch.ones(1), process_set=ends)
    if RANK == 0:
        handles.append(hvd.allreduce_async(torch.ones(3), name="alone", process_set=ends))
    hvd.remove_process_set(ends)
    for handle in handles:
        assert hvd.poll(handle)
        with pytest.raises(RuntimeError, match="the process set was removed"):
            hvd.synchronize(handle)


def case_shutting_down_frees_what_was_never_waited_for(folder):
    tensor = torch.ones(3)
    hvd.allreduce_async_(tensor, name=f"only on {RANK}")
    pending = gangline.allreduce_async([1.0], name=f"an array of {RANK}")
    kept = weakref.ref(tensor)
    del tensor
    assert kept() is not None
    hvd.shutdown()
    hvd.init()
    assert kept() is None
    with pytest.raises(gangline.Error, match="the collectives were shut down"):
        pending.wait()


def case_join_lets_ranks_end_unevenly(folder):
    for step in range(RANK):
        assert hvd.allreduce(torch.ones(5), op=hvd.Sum).tolist() == [2 - step] * 5
    assert hvd.join() == 2


def case_a_minimum_cannot_be_stood_in_for(folder):
    if RANK:
        with pytest.raises(RuntimeError, match="only sums and averages"):
            hvd.allreduce(torch.ones(1), op=hvd.Min)
    hvd.join()


def case_disagreement_names_the_tensor(folder):
    with pytest.raises(RuntimeError, match="odd"):
        hvd.allreduce(torch.ones(1 + RANK % 2), name="odd")


def case_training_matches_one_process(folder):
    torch.manual_seed(0)
    x, y = torch.randn(4, 12, 3), torch.randn(4, 12, 1)
    torch.manual_seed(RANK)
    model = nn.Sequential(nn.Linear(3, 4, bias=False), hvd.SyncBatchNorm(4), nn.Linear(4, 1))
    hvd.broadcast_parameters(model.state_dict(), 0)
    alone = nn.Sequential(copy.deepcopy(model[0]), nn.BatchNorm1d(4), copy.deepcopy(model[2]))
    shared = hvd.DistributedOptimizer(
        torch.optim.SGD(model.parameters(), 0.1 + RANK, 0.9),
        model.named_parameters(),
        backward_passes_per_step=2,
    )
    hvd.broadcast_optimizer_state(shared, 0)
    own = torch.optim.SGD(alone.parameters(), 0.1, 0.9)

    for net, optimizer, rows in ((model, shared, slice(RANK, None, 3)), (alone, own, slice(None))):
        for batch in range(4):
            nn.functional.mse_loss(net(x[batch, rows]), y[batch, rows]).backward()
            if batch % 2:
                optimizer.step()
                optimizer.zero_grad()
    assert_close(model.state_dict(), alone.state_dict())


def case_a_scheduler_outlives_the_broadcast(folder):
    weight = nn.Parameter(torch.zeros(1))
    plain = torch.optim.SGD([weight], 1.0)
    scheduler = torch.optim.lr_scheduler.StepLR(plain, 1, 0.5)
    optimizer = hvd.DistributedOptimizer(plain)
    hvd.broadcast_optimizer_state(optimizer, 0)
    for _ in range(3):
        optimizer.zero_grad()
        weight.sum().backward()
        optimizer.step()
        scheduler.step()
    assert weight.item() == -1.75


def case_an_overflow_on_one_rank_skips_the_step_on_all(folder):
    weight = nn.Parameter(torch.zeros(1))
    optimizer = hvd.DistributedOptimizer(torch.optim.SGD([weight], 1.0))
    scaler = torch.amp.GradScaler("cpu")
    for step in range(3):
        optimizer.zero_grad()
        scaler.scale(weight.sum() * (1e38 if step == RANK == 1 else RANK + 1)).backward()
        scaler.step(optimizer)
        scaler.update()
    assert weight.item() == -4


def case_the_timeline_has_every_rank(folder):
    hvd.start_timeline(str(folder / "trace.json"), mark_cycles=True)
    hvd.allreduce(torch.ones(9), name='say "a"')
    hvd.stop_timeline()
    hvd.barrier()
    events = json.loads((folder / "trace.json").read_text())
    lanes = {one["tid"] for one in events if one.get("args") == {"name": 'allreduce.say "a"'}}
    spans = [one for one in events if one["name"] == "ALLREDUCE" and one["tid"] in lanes]
    assert [span["args"]["rank"] for span in spans] == [0, 1, 2]
