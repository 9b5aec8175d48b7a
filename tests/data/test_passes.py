"""Shards, shuffling, batches and memory."""

import gc
import gzip
import pickle
import subprocess
import sys
from pathlib import Path

import gangline
import numpy as np
import pytest
from gangline import data
from support import lines_by_task
from tables import edge_list, gather, lines_of

EDGES = 400_000


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    path = tmp_path_factory.mktemp("graph") / "graph.net"
    path.write_text(edge_list(EDGES)[0])
    return path


def ids(reader):
    return np.concatenate([batch["column_0"] for batch in reader])


def test_batches_are_full_typed_and_the_callers_own(graph):
    batches = list(data.csv(graph, batch_size=65536))
    assert [len(batch["column_1"]) for batch in batches] == [65536] * 6 + [EDGES - 6 * 65536]
    targets = np.concatenate([batch["column_1"] for batch in batches])
    assert targets.dtype == np.int64
    assert np.array_equal(targets, edge_list(EDGES)[1])


def test_shards_are_even(graph):
    counts = [data.count(graph, shard=(i, 7)) for i in range(7)]
    assert sum(counts) == EDGES
    assert max(counts) < 1.1 * min(counts)


def test_a_shuffle_is_seeded_and_new_for_each_pass(graph):
    reader = data.csv(graph, shard=(1, 2), shuffle=True, seed=5)
    first, second = ids(reader), ids(reader)
    assert np.array_equal(np.sort(first), ids(data.csv(graph, shard=(1, 2))))
    assert np.array_equal(np.sort(first), np.sort(second))
    assert abs(np.corrcoef(first, np.arange(len(first)))[0, 1]) < 0.02
    assert np.mean(first == second) < 0.001
    again = data.csv(graph, 1000, shard=(1, 2), shuffle=True, seed=5, threads=1)
    assert np.array_equal(ids(again), first)
    assert np.array_equal(ids(again), second)
    assert np.mean(ids(data.csv(graph, shard=(1, 2), shuffle=True, seed=6)) == first) < 0.001


def test_compressed_input_is_split_by_file_else_by_record(save, tmp_path):
    for name, text in {"a": "1\n2\n3\n", "b": "4\n5\n"}.items():
        save(gzip.compress(text.encode()), f"packed/{name}.gz")
    by_shards = {n: [lines_of(tmp_path / "packed", shard=(i, n)) for i in range(n)] for n in (2, 3)}
    assert by_shards == {2: [["1", "2", "3"], ["4", "5"]], 3: [["1", "4"], ["2", "5"], ["3"]]}


def test_in_a_job_each_rank_reads_its_own_shard(save, tmp_path):
    path = save("".join(f"{i},{'x' * (200 if i < 50 else 1)}\n" for i in range(1000)))

    def read():
        sizes = [len(batch["column_0"]) for batch in data.csv(path, 100, equal_batches=True)]
        return gather(data.csv(path))["column_0"], sizes, data.count(path)

    parts, sizes, totals = zip(*gangline.run(read, workers=3, home=tmp_path))
    assert [number for part in parts for number in part] == list(range(1000))
    assert list(map(sum, sizes)) == list(map(len, parts))
    assert list(map(len, sizes)) == [-(-len(parts[2]) // 100)] * 3
    assert len(parts[0]) < 50
    assert totals == (1000,) * 3


@pytest.mark.parametrize("names", [("a.csv", "b.csv"), ("a/part-0.csv", "b/part-0.csv")])
def test_ranks_that_name_their_own_files_are_stopped_and_told_what_to_give(save, tmp_path, names):
    paths = [save(f"n\n{i}1\n{i}2\n{i}3\n{i}4\n", name) for i, name in enumerate(names, 1)]
    shared = save("n\n1\n2\n", "shared.csv")

    def read(**options):
        return (
            gather(data.csv(shared))["n"] + gather(data.csv(paths[gangline.rank()], **options))["n"]
        )

    with pytest.raises(gangline.MismatchError, match=r"would lose rows.* give shard=\(0, 1\)"):
        gangline.run(read, workers=2, home=tmp_path)
    parts = gangline.run(read, kwargs={"shard": (0, 1)}, workers=2, home=tmp_path)
    assert sorted(parts[0] + parts[1]) == [1, 2, 11, 12, 13, 14, 21, 22, 23, 24]


def test_ranks_may_list_the_files_in_any_order_and_have_copies_of_their_own(save, tmp_path):
    for rank in range(2):
        for part in range(3):
            save("".join(f"{part}{i}\n" for i in range(5 + part)), f"copy{rank}/part-{part}")

    def read():
        rank = gangline.rank()
        data.lines(tmp_path / f"copy0/part-{rank}")  # one that is never read takes no part
        return lines_of(sorted((tmp_path / f"copy{rank}").iterdir(), reverse=rank == 1))

    one, other = gangline.run(read, workers=2, home=tmp_path)
    assert one + other == lines_of(tmp_path / "copy0")


def test_a_task_may_run_programs_that_read_different_files(gl, save):
    save("a\nb\n", "one"), save("c\nd\n", "two")
    code = "import sys, gangline; print(gangline.data.lines(sys.argv[1]).count())"
    script = 'for name in one two one; do "$0" -c "$1" $name || exit; done'
    done = gl("run", "-n", 2, "--", "sh", "-c", script, sys.executable, code)
    assert sum(int(n) for lines in lines_by_task(done.stdout).values() for n in lines) == 6


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_default_batch_is_capped_in_bytes(save, shuffle):
    def sizes(reader):
        return [len(batch["column_0"] if isinstance(batch, dict) else batch) for batch in reader]

    wide = save(("1," * 511 + "1\n") * 9000)  # a row takes 4 KiB
    assert sizes(data.csv(wide, shuffle=shuffle)) == [8192, 808]
    assert sizes(data.csv(wide, shuffle=shuffle, equal_batches=True)) == [4500, 4500]
    assert sizes(data.csv(wide, 65536, shuffle=shuffle)) == [9000]
    long = save(("x" * 1_000_000 + "\n") * 40)
    for buffer_size in (100_000, 5_000_000):
        assert sizes(data.lines(long, shuffle=shuffle, buffer_size=buffer_size)) == [33, 7]
    assert sizes(data.lines(save("a\n" + "x" * 40_000_000 + "\nb\n"))) == [1, 1, 1]


def test_paths_that_lead_to_one_file_by_links_read_it_once(save, tmp_path):
    path = save("a\nb\n", "v1/part")
    (tmp_path / "latest").symlink_to("v1")
    assert data.count([tmp_path / "v1", tmp_path / "latest"]) == 2
    assert data.count([path, path]) == 4


def test_a_reader_can_be_pickled(graph):
    reader = data.csv(graph, shard=(3, 4))
    assert np.array_equal(ids(pickle.loads(pickle.dumps(reader))), ids(reader))


def run_python(code, *arguments):
    done = subprocess.run(
        [sys.executable, "-c", code, *arguments], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_pass_that_is_dropped_leaves_no_thread_or_file(graph):
    """In a process of its own, where no other test's threads and files come and go. A thread that
    has been joined stays in /proc for a moment, marked as exiting."""
    code = """if True:
        import contextlib, os, sys, gangline.data
        def is_live(thread):
            with contextlib.suppress(OSError), open(f"/proc/self/task/{thread}/stat") as stat:
                return not int(stat.read().rpartition(")")[2].split()[6]) & 4  # PF_EXITING
        def held():
            threads = list(filter(is_live, os.listdir("/proc/self/task")))
            return len(threads), len(os.listdir("/proc/self/fd"))
        before = held()
        batches = iter(gangline.data.csv(sys.argv[1], 10, threads=2, buffer_size=4096))
        next(batches)
        print(held()[0] - before[0])
        del batches
        print(held() == before)"""
    assert run_python(code, graph) == ["2", "True"]


def test_a_child_of_fork_begins_its_own_pass(graph):
    code = """if True:
        import os, sys, gangline
        reader = gangline.data.lines(sys.argv[1], 10, buffer_size=4096)
        batches = iter(reader)
        next(batches)
        if os.fork() == 0:
            try:
                list(batches)
            except ValueError as error:
                print("fork" in str(error), sum(map(len, reader)))
            sys.exit()
        os.wait()
        print(10 + sum(map(len, batches)))"""
    assert run_python(code, graph) == ["True", str(EDGES), str(EDGES)]


def test_memory_stays_bounded_on_a_file_of_the_worst_kind(tmp_path):
    """Its rows take four times as much room as its text: 1.2 GB in all."""
    path = tmp_path / "tiny-rows.csv"
    with path.open("wb") as file:
        file.writelines([b"1,2\n" * 1_000_000] * 75)
    code = """if True:
        import sys, gangline.data
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        before = peak()
        reader = gangline.data.csv(sys.argv[1], shuffle=True, threads=16)
        print(sum(len(batch["column_0"]) for batch in reader), peak() - before)"""
    rows, grown = map(int, run_python(code, path))
    path.unlink()
    assert rows == 75_000_000
    assert grown < 256


def test_a_pass_may_be_collected_with_its_reader(graph):
    for _ in range(40):
        circle = [iter(data.csv(graph, 32))]
        circle.append(circle)
        assert len(next(circle[0])["column_0"]) == 32
        del circle
        gc.collect(0)


def test_a_reader_that_is_sent_to_a_job_reads_each_ranks_share(graph, tmp_path):
    def measure(reader):
        sizes = [len(batch["column_0"]) for batch in reader]
        return len(sizes), sum(sizes)

    reader = data.csv(graph, 1000, equal_batches=True)
    (first, rows), (second, more) = gangline.run(measure, (reader,), workers=2, home=tmp_path)
    assert (first, rows + more) == (second, EDGES)


def test_a_file_that_changes_is_refused(save):
    path = save("a,b\n" + "1,2\n" * 100_000)
    reader = data.csv(path, 10, buffer_size=1000)
    batches = iter(reader)
    next(batches)
    with path.open("r+") as file:  # never shorter, which the threads might meet as another error
        file.write("b,a\n" + "3,4\n" * 100_001)
    with pytest.raises(gangline.StorageError, match="has changed since"):
        list(batches)
    with pytest.raises(gangline.DataError, match=r"columns of .* have changed"):
        pickle.loads(pickle.dumps(reader))


def test_very_uneven_compressed_files_are_divided_by_record(save, tmp_path):
    save("a\n" * 3, "in/a.txt")
    save(gzip.compress(edge_list(997)[0].encode()), "in/b.gz")
    assert [data.count(tmp_path / "in", shard=(i, 2)) for i in range(2)] == [500, 500]


def test_a_quoted_line_break_does_not_multiply_the_reading(save):
    def bytes_read():
        return int(Path("/proc/self/io").read_text().split()[1])

    path = save('a,b\n1,"two\nlines"\n' + "1,a cell of plain text\n" * 500_000)
    reader = data.csv(path, shuffle=True)
    before = bytes_read()
    assert sum(len(batch["a"]) for batch in reader) == 500_001
    assert bytes_read() - before < 2 * path.stat().st_size


def test_rows_that_an_open_quote_swallows_are_all_counted(save):
    path = save('n,s\n1,a\n2,"oops\n' + "3,b\n" * 10 + '4,"c"\n' + "5,d\n" * 5)
    with pytest.warns(gangline.DataWarning, match="skipped 12 bad row"):
        assert data.count(path, format="csv", skip_bad_rows=True) == 6


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_count_of_a_file_that_is_large_enough_to_be_mapped(save, ending):
    path = save(f"abcde{ending}" * 2_000_000 + "x" * 5_000_000 + ending * 3 + "last")
    assert sum(data.count(path, shard=(i, 2)) for i in range(2)) == data.count(path) == 2_000_004
    assert data.count(path, record_limit=6 << 20) == 2_000_004  # in several mappings
    with pytest.raises(gangline.DataError, match="record_limit"):
        data.count(path, record_limit=1 << 20)
