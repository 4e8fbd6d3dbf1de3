import copy
import pickle
import signal
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import spatial

from holler import KDTree
from holler.index.mahalanobis import mahalanobis_factor


def brute_distances2(points, query):
    """Summed axis by axis, as the tree does, so that the two agree to the last bit."""
    return sum((points[:, axis] - query[axis]) ** 2 for axis in range(len(query)))


def assert_like_brute_force(tree, points, queries, k, bound=np.inf, workers=1):
    distances, indices = tree.query(
        queries, range(1, k + 1), distance_upper_bound=bound, workers=workers
    )
    radii = np.where(np.isfinite(distances[:, -1]), distances[:, -1], 1.0)
    balls = tree.query_ball_point(queries, radii, workers=workers)
    counts = tree.query_ball_point(queries, radii, return_length=True)
    for i, query in enumerate(queries):
        distances2 = brute_distances2(points, query)
        exact = np.sqrt(distances2)
        order = np.argsort(distances2, kind="stable")[:k]
        order = order[exact[order] < bound]
        missing = k - len(order)
        assert indices[i].tolist() == order.tolist() + [len(points)] * missing
        assert distances[i].tolist() == exact[order].tolist() + [np.inf] * missing
        inside = np.flatnonzero(exact <= radii[i]).tolist()
        assert balls[i] == tree.query_ball_point(query, radii[i]) == inside
        assert counts[i] == len(inside)


def draw(rng, kind, count, dim):
    if kind == "uniform":
        return rng.random((count, dim))
    if kind == "lattice":  # many duplicates and ties
        return rng.integers(0, 3, (count, dim)).astype(float)
    if kind == "walk":
        return rng.normal(0, 0.05, (count, dim)).cumsum(axis=0)
    return rng.normal(size=(count, dim)) * 10.0 ** rng.integers(-8, 8, (count, 1))


@pytest.mark.parametrize("seed", range(24))
def test_random_call_sequences_equal_brute_force(seed, monkeypatch):
    monkeypatch.setenv("HOLLER_ISA", ["baseline", "avx2", "avx512"][seed % 3])
    rng = np.random.default_rng(seed)
    dim = [1, 2, 3, 4, 5, 8, 9, 20][seed % 8]
    kinds = rng.choice(["uniform", "lattice", "walk", "scales"], 2)
    points = np.empty((0, dim))
    tree = KDTree(points)
    for _ in range(40):
        call, kind = rng.integers(6), rng.choice(kinds)
        new = draw(rng, kind, rng.choice([0, 1, 7, 60, 400]), dim)
        if call == 0:
            tree.add(new)
            points = np.vstack([points, new])
        elif call == 1:
            for point in new:
                tree.add(point)
            points = np.vstack([points, new])
        elif call == 2:
            with pytest.raises(ValueError, match=f"row {len(new)} "):
                tree.add(np.vstack([new, np.full(dim, np.nan)]))
        elif call == 3 and rng.random() < 0.3:
            tree = pickle.loads(pickle.dumps(tree))
        else:
            queries = np.vstack([draw(rng, kind, 3, dim), points[-2:]])
            k, bound = rng.choice([1, 2, 10, 48, 49, 300, 1024, 1025]), rng.choice([np.inf, 1, 0.3])
            assert_like_brute_force(tree, points, queries, k, bound)
        np.testing.assert_array_equal(tree.data, points)


@pytest.mark.parametrize("dim", [2, 7])
def test_every_instruction_set_and_thread_count_gives_the_same_bits(dim, monkeypatch):
    points, queries = np.random.default_rng(0).normal(size=(2, 3000, dim))
    answers = set()
    for isa, workers in [("baseline", 1), ("avx2", 3), ("avx512", -1), ("avx512", 1000)]:
        monkeypatch.setenv("HOLLER_ISA", isa)
        tree = KDTree(points)
        distances, indices = tree.query(queries, 5, workers=workers)
        balls = tree.query_ball_point(queries, 0.2 * dim - 0.3, workers=workers)
        answers.add((distances.tobytes(), indices.tobytes(), str(balls.tolist())))
    assert len(answers) == 1


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 3)])
@pytest.mark.parametrize("k", [1, 4, [1], [3, 1], 70])
def test_answers_have_scipys_values_shapes_and_types(shape, k):
    rng = np.random.default_rng(1)
    points, x = rng.random((60, 3)), rng.random((*shape, 3))
    ours, scipy = KDTree(points), spatial.KDTree(points)
    for bound in (np.inf, 0.3):
        got, wanted = (tree.query(x, k, distance_upper_bound=bound) for tree in (ours, scipy))
        assert np.shape(got[0]) == np.shape(wanted[0])
        np.testing.assert_allclose(got[0], wanted[0])
        np.testing.assert_array_equal(got[1], wanted[1], strict=True)
    for options in ({"return_sorted": True}, {"return_length": True}):
        got, wanted = (tree.query_ball_point(x, 0.3, **options) for tree in (ours, scipy))
        assert np.asarray(got).tolist() == np.asarray(wanted).tolist()


@pytest.mark.parametrize("p", [1, 2, 2.0, np.inf])
@pytest.mark.parametrize("k", [1, 7, 200, 1100])
def test_scipys_arguments_have_its_order_and_meaning(p, k):
    rng = np.random.default_rng(k)
    points, x = rng.random((1500, 3)), rng.random((20, 3))
    hints = {"leafsize": 3, "compact_nodes": False, "copy_data": True, "balanced_tree": False}
    ours, scipy = KDTree(points, **hints, boxsize=None), spatial.KDTree(points, **hints)
    for queries, bound in [(x, np.inf), (x, 0.2), (x[0], np.inf)]:
        got, wanted = (tree.query(queries, k, 0, p, bound, 2) for tree in (ours, scipy))
        np.testing.assert_allclose(got, wanted)
        for last in [(True,), (None, True)]:
            got, wanted = (t.query_ball_point(queries, 0.2, p, 0, 2, *last) for t in (ours, scipy))
            assert np.array(got, object).tolist() == np.array(wanted, object).tolist()
    got, wanted = (t.query_ball_point(x, 0.3, p=p, return_sorted=None) for t in (ours, scipy))
    assert got.tolist() == wanted.tolist()
    # Exact answers keep the promise of any eps.
    np.testing.assert_allclose(ours.query(x, k, eps=0.5, p=p), scipy.query(x, k, p=p))
    assert ours.query_ball_point(x, 0.3, eps=0.5, p=p).tolist() == wanted.tolist()


@pytest.mark.parametrize("p", [1, np.inf])
def test_points_on_the_boundary_count_as_in_scipy(p):
    points = np.indices((9, 9)).reshape(2, -1).T
    ours, scipy = KDTree(points), spatial.KDTree(points)
    assert ours.query_ball_point([4, 4], 2, p) == sorted(scipy.query_ball_point([4, 4], 2, p))
    np.testing.assert_array_equal(*(t.query([4, 4], 30, 0, p, 2)[0] for t in (ours, scipy)))


@pytest.mark.parametrize("kind", ["uniform", "lattice", "walk", "scales"])
def test_a_batch_is_exact_however_badly_one_query_predicts_the_next(kind):
    rng = np.random.default_rng(0)
    points = draw(rng, kind, 2000, 2)
    queries = np.vstack([draw(rng, kind, 200, 2), points[:50], draw(rng, "scales", 50, 2)])
    assert_like_brute_force(KDTree(points), points, queries, k=10)


def test_a_growing_trajectory_finds_its_newest_points():
    points = draw(np.random.default_rng(0), "walk", 1500, 2)
    tree = KDTree(points[:0])
    for n, point in enumerate(points, 1):
        tree.add(point)
        inside = np.sqrt(brute_distances2(points[:n], point)) <= 0.3
        assert tree.query_ball_point(point, 0.3) == np.flatnonzero(inside).tolist()


def test_unsorted_balls_hold_the_same_points():
    tree = KDTree(np.random.default_rng(0).random((500, 2)))
    unsorted = tree.query_ball_point([0.5, 0.5], 0.3, return_sorted=False)
    assert sorted(unsorted) == tree.query_ball_point([0.5, 0.5], 0.3) != []


def test_a_batch_of_several_slices_keeps_its_order():
    tree = KDTree(np.arange(100.0)[:, None])
    wanted = np.random.default_rng(0).integers(0, 100, 300_000)
    np.testing.assert_array_equal(tree.query(wanted[:, None] + 0.1, workers=2)[1], wanted)
    counts = tree.query_ball_point(np.zeros((len(wanted), 1)), wanted, return_length=True)
    np.testing.assert_array_equal(counts, wanted + 1)


@pytest.mark.parametrize("singly", [False, True])
@pytest.mark.parametrize("order", ["duplicates", "ascending", "descending"])
def test_duplicate_and_sorted_points_keep_the_tree_shallow(order, singly):
    line = np.arange(200_000.0)
    column = {"duplicates": line % 2, "ascending": line, "descending": -line}[order]
    points = np.column_stack([column, column])
    tree = KDTree(points[:0] if singly else points)
    for point in points if singly else []:
        tree.add(point)
    assert tree._tree.depth() <= 2 * np.log2(len(points) / 24) + 1
    assert_like_brute_force(tree, points, points[[0, 77_777]] + 0.25, k=3)


@pytest.mark.parametrize("metric", [None, np.eye(2) * 2])
def test_batches_of_every_size_join_a_tree(metric):
    points = np.random.default_rng(0).random((45_000, 2))
    tree = KDTree(points[:10], metric)
    for batch in np.split(points[10:], [40_000]):  # one rebuilds, the other is added in parts
        tree.add(batch)
    np.testing.assert_array_equal(tree.data, points)
    np.testing.assert_array_equal(tree.query(points)[1], np.arange(len(points)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize("metric", [None, [[1, 0], [0, 0]]])
def test_a_bad_row_is_named_and_changes_nothing(bad, metric):
    tree, batch = KDTree([[0, 0]], metric), [[1, 1], [2, 2], [3, bad]]
    for call in (KDTree, tree.add, tree.query, lambda x: tree.query_ball_point(x, 1)):
        with pytest.raises(ValueError, match="row 2"):
            call(batch)
    assert tree.data.tolist() == [[0, 0]]
    assert tree.query_ball_point([0, 0], np.inf) == [0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tree: KDTree([]), "empty tree"),
        (lambda tree: KDTree(np.empty((3, 0))), "shape"),
        (lambda tree: KDTree(np.empty((0, 10**9))), "at most 100,000 coordinates"),
        (lambda tree: KDTree([[1e100]], [[1e200]]), "under the metric"),
        (lambda tree: tree.add([1, 2, 3]), r"\(n, 2\), not \(3,\)"),
        (lambda tree: tree.add(1.0), "shape"),
        (lambda tree: tree.add(np.zeros((2, 2, 2))), "axes"),
        (lambda tree: tree.add([1j, 0]), "real numbers"),
        (lambda tree: tree.add(["1", "2"]), "real numbers"),
        (lambda tree: tree.add(np.ma.array([1, 2], mask=[0, 1])), "masked"),
        (lambda tree: tree.query([0, 0], 0), "k must"),
        (lambda tree: tree.query([0, 0], 1.5), "k must"),
        (lambda tree: tree.query([0, 0], 2**40), "k must"),
        (lambda tree: tree.query([0, 0], workers=0), "workers"),
        (lambda tree: tree.query([0, 0], distance_upper_bound=np.nan), "distance_upper_bound"),
        (lambda tree: KDTree([[0, 0]], 16), "leafsize=16"),
        (lambda tree: KDTree([[0, 0]], leafsize=0), "leafsize must"),
        (lambda tree: KDTree([[0, 0]], boxsize=1), "boxsize"),
        (lambda tree: tree.query([0, 0], p=3), "p must be 1, 2 or inf, not 3"),
        (lambda tree: tree.query([0, 0], p="2"), "p must"),
        (lambda tree: tree.query([0, 0], eps=-0.1), "eps must"),
        (lambda tree: tree.query_ball_point([0, 0], 1, p=np.nan), "p must"),
        (lambda tree: tree.query_ball_point([0, 0], 1, eps=np.nan), "eps must"),
        (lambda tree: KDTree([[0, 0]], np.eye(2)).query([0, 0], p=1), "p must be 2"),
        (lambda tree: tree.query_ball_point([0, 0], -1.0), "r must"),
        (lambda tree: tree.query_ball_point([0, 0], np.nan), "r must"),
        (lambda tree: tree.query_ball_point([0, 0], [1, 2]), "r has shape"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(KDTree([[0, 0]]))


def test_missing_neighbours_are_infinitely_far():
    distances, indices = KDTree([[0, 0], [3, 4]]).query([0, 0], k=3)
    assert (distances.tolist(), indices.tolist()) == ([0, 5, np.inf], [0, 1, 2])
    distances, indices = KDTree(np.empty((0, 2))).query([0, 0], k=3)
    assert (distances.tolist(), indices.tolist()) == ([np.inf] * 3, [0] * 3)


def test_radii_are_not_squared():
    tree = KDTree([[0, 0], [3, 4]])
    assert [tree.query_ball_point([0, 0], r) for r in (0, 4.9, 5)] == [[0], [0], [0, 1]]
    assert tree.query([6, 8], distance_upper_bound=5) == (np.inf, 2)
    assert tree.query([6, 8], distance_upper_bound=5.1) == (5, 1)
    assert tree.query([3, 4], distance_upper_bound=0) == (np.inf, 2)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: np.frombuffer(x.tobytes()).reshape(x.shape),
        lambda x: np.frombuffer(b"-" + x.tobytes(), offset=1).reshape(x.shape),
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        np.asfortranarray,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(int),
        np.ndarray.tolist,
    ],
    ids=["read-only", "unaligned", "strided", "fortran", "float32", "big-endian", "int", "list"],
)
def test_any_layout_of_the_input_gives_the_same_tree(layout):
    points = np.random.default_rng(0).permutation(300).reshape(100, 3).astype(float)
    tree = KDTree(layout(points[:50]))
    tree.add(layout(points[50:]))
    np.testing.assert_array_equal(tree.data, points)
    np.testing.assert_array_equal(tree.query(layout(points))[1], np.arange(100))


@pytest.mark.parametrize("metric", [None, np.diag([4.0, 1.0])])
@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_a_tree_shares_nothing_with_its_input_or_its_copies(metric, clone):
    points = np.array([[0.0, 0.0], [0.0, 3.0]])
    tree = KDTree(points, metric)
    points[:] = 99
    other = clone(tree)
    other.add([0, 5])
    assert (tree.query([0, 6]), other.query([0, 6])) == ((3, 1), (1, 2))
    assert other.query([1, 0]) == tree.query([1, 0])
    assert tree.data.tolist() == [[0, 0], [0, 3]]
    assert not tree.data.flags.writeable


def test_four_threads_query_while_one_adds():
    points = np.random.default_rng(0).random((30_000, 3))
    tree, done, right = KDTree(points[:500]), threading.Event(), []

    def query():
        while not done.is_set():
            right.append(tree.query(points[:500])[1].tolist() == list(range(500)))
            right.append(tree.query_ball_point(points[:2], 0).tolist() == [[0], [1]])
            right.append(tree.query_ball_point(points[7], 0.0) == [7])

    threads = [threading.Thread(target=query) for _ in range(4)]
    for thread in threads:
        thread.start()
    try:
        for batch in [points[500:10_000], *np.split(points[10_000:], 40)]:
            tree.add(batch)
            time.sleep(0)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert len(tree) == len(points)
    assert right
    assert all(right)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize("call", ["add", "query", "query_ball_point"])
def test_ctrl_c_stops_a_long_call_and_leaves_the_tree_usable(call):
    rng = np.random.default_rng(0)
    dim, count = (1, 4_000_000) if call == "add" else (20, 100_000)
    tree, many = KDTree(rng.random((20_000, dim))), rng.random((count, dim))
    options = {"add": {}, "query": {"workers": 2}, "query_ball_point": {"r": 0.9}}[call]
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    start = time.process_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            getattr(tree, call)(many, **options)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert time.process_time() - start < 2
    tree.add(many[0])
    assert tree.query(many[0]) == (0, 20_000)


def test_the_distance_under_a_metric_is_the_root_of_its_form():
    matrix = [[4, 1], [1, 2]]
    for metric in (matrix, SimpleNamespace(get_mahalanobis_matrix=lambda: matrix)):
        assert KDTree([[0, 0]], metric).query([1, 1]) == (pytest.approx(8**0.5), 0)


@pytest.mark.parametrize("rank", [1, 3, 4])
def test_a_metric_gives_scipys_mahalanobis_distances(rank):
    rng = np.random.default_rng(rank)
    factor, points, queries = (rng.normal(size=(n, 4)) for n in (rank, 300, 20))
    exact = spatial.distance.cdist(queries, points, "mahalanobis", VI=factor.T @ factor)
    tree = KDTree(points, factor.T @ factor)
    distances, indices = tree.query(queries, 5)
    np.testing.assert_allclose(distances, np.sort(exact)[:, :5], atol=1e-6)
    np.testing.assert_array_equal(indices, np.argsort(exact)[:, :5])
    assert tree.query_ball_point(queries[0], 1) == np.flatnonzero(exact[0] <= 1).tolist()
    assert tree.query(points[7]) == (0, 7)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-12), (np.float32, 1e-5)])
def test_a_factor_reproduces_singular_and_badly_scaled_matrices(dtype, tolerance):
    rng = np.random.default_rng(0)
    for dim in rng.integers(1, 12, 100):
        root = rng.normal(size=(rng.integers(dim) + 1, dim)) * 10.0 ** rng.uniform(-6, 6, dim)
        matrix = (root.T @ root).astype(dtype)
        factor, scale = mahalanobis_factor(matrix, dim), np.sqrt(matrix.diagonal())
        assert np.abs((factor.T @ factor - matrix) / np.outer(scale, scale)).max() < tolerance


@pytest.mark.parametrize(
    ("metric", "message"),
    [
        ("euclidean", "fitted learner"),
        (np.eye(3), r"shape \(2, 2\)"),
        ([[1, 0], [0, np.nan]], "NaN"),
        ([[0, 0], [0, 0]], "zero"),
        ([[1, 1], [0, 1]], "not symmetric"),
        ([[1, 0], [0, -1]], "positive semi-definite"),
        ([[1, 1.1], [1.1, 1]], "positive semi-definite"),
        ([[1, 5], [5, 1]], "positive semi-definite"),
        ([[1, 1], [1, 0]], "positive semi-definite"),
    ],
)
def test_a_bad_metric_is_refused(metric, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KDTree([[0, 0]], metric)
