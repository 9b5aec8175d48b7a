"""Horovod's interface for PyTorch, on three ranks."""

import contextlib
import copy
import json
import weakref

import gangline
import horovod.torch as hvd
import pytest
import torch
from gangline.horovod.torch import _transfer
from horovod.common import util
from horovod.common.exceptions import HostsUpdatedInterrupt
from horovod.runner.common.util.env import get_env_rank_and_size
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


@contextlib.contextmanager
def on_hosts_of_their_own():
    hvd.shutdown()
    with util.env(GANGLINE_TRANSPORT="tcp"):
        hvd.init()
    assert gangline.transport() == "tcp"
    yield
    hvd.shutdown()
    hvd.init()


def case_gradients_cross_the_network_during_the_backward_pass(folder):
    """Every rank has the same rows, so the average is what each has after its own changes."""
    torch.manual_seed(0)
    x, widths = torch.randn(5, 8), [8, 400, 800, 400, 1]
    model = nn.Sequential(*map(nn.Linear, widths, widths[1:]))
    alone = copy.deepcopy(model)
    own = torch.optim.SGD(alone.parameters(), 0.01)
    with on_hosts_of_their_own():
        shared = hvd.DistributedOptimizer(torch.optim.SGD(model.parameters(), 0.01))
        sent_early = []
        for step in range(5):
            for net, optimizer, factor in ((model, shared, RANK), (alone, own, 1)):
                optimizer.zero_grad()
                (net(x).square().mean() * factor).backward()
                if net is model:
                    sent_early.append(len(_transfer._pending))
                if step == 2:  # behind PyTorch's back, and in all but one rank's case to no effect
                    net[3].weight.grad.data.add_(1 if net is alone else 3 * (RANK == 1))
                optimizer.step()
    assert sent_early == [0, 0, 3, 2, 2]  # it takes two steps to learn the passes of one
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


def lists(tensors):
    return [tensor.tolist() for tensor in tensors]


def waited(submit):
    return lambda *args, **kwargs: hvd.synchronize(submit(*args, **kwargs))


def case_only_the_forms_with_an_underscore_work_in_place(folder):
    def pair():
        return [torch.tensor([RANK + 1.0]), torch.tensor([[RANK, 5]])]

    for reduce in (hvd.grouped_allreduce, waited(hvd.grouped_allreduce_async)):
        mine = pair()
        assert lists(reduce(mine, op=hvd.Sum)) == [[6], [[3, 15]]]
        assert lists(mine) == lists(pair())
    for reduce in (hvd.grouped_allreduce_, waited(hvd.grouped_allreduce_async_)):
        mine = pair()
        assert lists(reduce(mine)) == lists(mine) == [[2], [[1, 5]]]

    mine = torch.tensor([RANK + 1.0])
    assert hvd.synchronize(hvd.broadcast_async(mine, 1)) == 2
    assert mine == RANK + 1
    assert hvd.allreduce_(mine, op=hvd.Product) is mine
    assert mine == 6
    for broadcast in (hvd.broadcast_, waited(hvd.broadcast_async_)):
        columns = (torch.arange(4).view(2, 2) * RANK).T
        assert broadcast(columns, 2) is columns
        assert columns.tolist() == [[0, 4], [2, 6]]


def case_groups_are_gathered_and_scattered(folder):
    for gather in (hvd.grouped_allgather, waited(hvd.grouped_allgather_async)):
        gathered = gather([torch.full((RANK, 1), RANK), torch.tensor(RANK / 2)])
        assert lists(gathered) == [[[1], [2], [2]], [0, 0.5, 1]]

    mine = [torch.arange(5.0) * RANK, torch.full((3, 2), RANK)]
    shares = [[[0, 3], [6, 9], [12]][RANK], [[3, 3]]]
    for scatter in (hvd.grouped_reducescatter, waited(hvd.grouped_reducescatter_async)):
        assert lists(scatter(mine, op=hvd.Sum)) == shares
    assert (
        hvd.synchronize(hvd.reducescatter_async(mine[0], prescale_factor=3)).tolist() == shares[0]
    )


def case_alltoall_sends_uneven_shares(folder):
    rows, counts = hvd.synchronize(hvd.alltoall_async(torch.arange(3) + 10 * RANK, [2, 0, 1]))
    assert rows.tolist() == [[0, 1, 10, 11, 20, 21], [], [2, 12, 22]][RANK]
    assert counts.tolist() == [[2, 0, 1][RANK]] * 3
    with pytest.raises(ValueError, match="a multiple of 3 rows, not 4"):
        hvd.alltoall(torch.ones(4))
    with pytest.raises(ValueError, match=r"splits is \[2, 2, 2\].* the 4 rows"):
        hvd.alltoall(torch.ones(4), [2, 2, 2])


def case_gradients_pass_back_through_each_collective(folder):
    def gradient_through(collective):
        mine = torch.ones(3, requires_grad=True)
        (collective(mine) * (RANK + 1)).sum().backward()
        return mine.grad.tolist()

    assert gradient_through(lambda mine: hvd.grouped_allreduce([mine])[0]) == [2] * 3
    assert gradient_through(lambda mine: hvd.broadcast(mine, 1)) == [2 * (RANK == 1)] * 3
    assert gradient_through(hvd.alltoall) == [1, 2, 3]
    assert gradient_through(hvd.reducescatter) == [1, 2, 3]


def case_sparse_tensors_add_up_as_dense_ones_do(folder):
    dense = torch.zeros(4, 2)
    dense[RANK], dense[3] = 3.0 * (RANK + 1), 6.0
    for op in (hvd.Sum, hvd.Average):
        total = hvd.sparse_allreduce_async(dense.to_sparse(1), "table", op)()
        assert total.is_sparse
        assert_close(total.to_dense(), hvd.allreduce(dense, op=op))
    with pytest.raises(ValueError, match="sparse_allreduce_async"):
        hvd.allreduce(dense.to_sparse())


def case_compression_rounds_floats_to_half_precision(folder):
    third = torch.tensor([1 / 3])
    sent, context = hvd.compression.FP16Compressor.compress(third)
    assert sent.dtype == torch.float16
    assert hvd.compression.FP16Compressor.decompress(sent, context).dtype == torch.float32
    for compression, right in [
        (hvd.Compression.fp16, third.half().float()),
        (hvd.Compression.none, third),
    ]:
        assert_close(hvd.allreduce(third, op=hvd.Max, compression=compression), right)
    assert hvd.allreduce(torch.tensor(4097), compression=hvd.Compression.fp16) == 4097


def case_objects_come_from_the_root(folder):
    assert hvd.broadcast_object({"from": "x" * RANK}, root_rank=2) == {"from": "xx"}
    assert hvd.broadcast_object(lambda rank=RANK: rank + 7, 1)() == 8
    last_two = hvd.add_process_set(hvd.ProcessSet([2, 1]))
    if RANK:
        assert last_two.rank() == RANK - 1
        assert hvd.broadcast_object(RANK, 2, process_set=last_two) == 2
        with pytest.raises(ValueError, match=r"root_rank is 0, and the ranks are \[1, 2\]"):
            hvd.broadcast_object(RANK, 0, process_set=last_two)
    hvd.remove_process_set(last_two)


def case_the_sampler_shares_out_what_is_left_of_an_epoch(folder):
    def everyones(sampler):
        return [row for rows in zip(*hvd.allgather_object(list(sampler))) for row in rows]

    in_order = hvd.elastic.ElasticSampler(range(7), shuffle=False)
    assert (len(in_order), everyones(in_order)) == (3, [0, 1, 2, 3, 4, 5, 6, 0, 1])

    sampler = hvd.elastic.ElasticSampler(range(30), seed=1)
    order = everyones(sampler)
    assert order != sorted(order) == list(range(30))
    state = hvd.elastic.TorchState(sampler=sampler)
    sampler.record_batch(0, batch_size=2)
    state.commit()
    sampler.record_batch(1, batch_size=2)
    state.restore()
    assert everyones(sampler) == order[6:]

    resumed = hvd.elastic.ElasticSampler(range(30), seed=1)
    resumed.load_state_dict(sampler.state_dict())
    assert list(resumed) == list(sampler)
    sampler.set_epoch(1)
    next_order = everyones(sampler)
    assert next_order != order
    assert sorted(next_order) == sorted(order)


def case_a_state_of_the_users_own_goes_through_an_interruption(folder):
    calls = []

    class Noting(hvd.elastic.State):
        def save(self):
            calls.append("save")

        def sync(self):
            calls.append("sync")

        def reset(self):
            calls.append("reset")

    @hvd.elastic.run
    def train(state, skip_sync):
        if "reset" not in calls:
            raise HostsUpdatedInterrupt(skip_sync)
        state.check_host_updates()
        return hvd.allreduce(torch.ones(1), op=hvd.Sum)

    state = Noting()
    state.register_reset_callbacks([lambda: calls.append("callback")])
    for skip_sync, afterwards in [(False, ["sync", "save"]), (True, [])]:
        assert train(state, skip_sync) == 3
        assert calls == ["sync", "save", "reset", "callback", *afterwards]
        calls.clear()
    state.on_reset()
    state.reset()
    assert calls == ["reset", "callback", "reset"]


def case_each_rank_knows_its_place_among_the_hosts(folder):
    def place():
        local, cross = (hvd.local_rank(), hvd.local_size()), (hvd.cross_rank(), hvd.cross_size())
        return local, cross, hvd.is_homogeneous()

    assert place() == ((RANK, 3), (0, 1), True)
    hvd.shutdown()
    assert not hvd.is_initialized()
    assert get_env_rank_and_size() == (RANK, 3)
    with pytest.raises(ValueError, match=r"use hvd\.init\(\)"):
        hvd.size()

    with util.env(GROUP_RANK="001"[RANK]):  # as the launcher sets it with rank 2 on another host
        hvd.init()
    assert hvd.is_initialized()
    assert place() == (*[((0, 2), (0, 2)), ((1, 2), (0, 1)), ((0, 1), (1, 2))][RANK], False)
    hvd.shutdown()
    hvd.init()
    assert place() == ((RANK, 3), (0, 1), True)


def case_a_failed_collective_is_an_internal_error(folder):
    with pytest.raises(hvd.HorovodInternalError, match="disagree"):
        hvd.allreduce(torch.ones(1), op=hvd.Sum if RANK else hvd.Max)


def case_none_of_horovods_back_ends_is_claimed(folder):
    answers = [hvd.mpi_built(), hvd.mpi_enabled(), hvd.mpi_threads_supported(), hvd.gloo_built()]
    answers += [hvd.gloo_enabled(), hvd.nccl_built(), hvd.ddl_built(), hvd.ccl_built()]
    answers += [hvd.cuda_built(), hvd.rocm_built(), util.gpu_available("torch")]
    assert set(answers) == {False}
    assert util.extension_available("torch")
    assert not util.extension_available("mxnet")
    assert util.is_version_greater_equal_than("2.10.0+cpu", "2.9.1")
    assert not util.is_version_greater_equal_than("2.9.1", "2.10.0")
