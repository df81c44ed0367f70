import pytest
from hypothesis import given
from hypothesis import strategies as st

from ocplatform.cluster import dispatcher as dispatcher_module
from ocplatform.cluster.dispatcher import Dispatcher
from ocplatform.cluster.resources import InfrastructureError


def create_dispatcher(item_count):
    dispatcher = Dispatcher()
    dispatcher.add_items([bytes([index]) for index in range(item_count)])
    dispatcher.close_input()
    return dispatcher


@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=9), st.integers(1, 8))
def test_dispatcher_returns_each_result_once_despite_restarts(events, max_count):
    dispatcher, tasks = create_dispatcher(40), {}
    for worker_id, has_restarted in [*events, *[(worker_id, False) for worker_id in range(4)] * 20]:
        results = [] if has_restarted else tasks.get(worker_id) or []
        tasks[worker_id] = dispatcher.request_tasks(worker_id, results, max_count)
    results, is_finished = dispatcher.collect_results()
    assert is_finished
    assert sorted(results) == [bytes([index]) for index in range(40)]


def test_leases_shrink_as_queue_empties():
    dispatcher, tasks, sizes = create_dispatcher(100), [], []
    while tasks := dispatcher.request_tasks(0, tasks, 10):
        sizes.append(len(tasks))
    assert (sizes[0], sizes[-1], sum(sizes)) == (10, 1, 100)


@pytest.mark.parametrize("is_refreshed", [False, True])
def test_expired_lease_goes_to_another_worker(monkeypatch, is_refreshed):
    dispatcher = create_dispatcher(1)
    with monkeypatch.context() as patch:
        patch.setattr(dispatcher_module, "LEASE_TIMEOUT_S", -1)
        tasks = dispatcher.request_tasks(0, [], 1)
    if is_refreshed:
        dispatcher.refresh_lease(0)
    assert dispatcher.collect_results() == ([], False)
    assert dispatcher.request_tasks(1, [], 1) == (None if is_refreshed else tasks)
    dispatcher.request_tasks(0, tasks, 1)
    dispatcher.request_tasks(1, tasks, 1)
    assert dispatcher.collect_results() == ([tasks[0].payload], True)


def test_workers_wait_while_results_are_not_collected(monkeypatch):
    monkeypatch.setattr(dispatcher_module, "_MAX_RESULT_BYTES", 1)
    dispatcher = create_dispatcher(2)
    assert dispatcher.request_tasks(0, dispatcher.request_tasks(0, [], 1), 1) == []
    dispatcher.collect_results()
    assert [task.position for task in dispatcher.request_tasks(0, [], 1)] == [1]


def test_item_that_always_kills_its_worker_raises():
    dispatcher = create_dispatcher(1)
    for _ in range(11):
        dispatcher.request_tasks(0, [], 1)
    with pytest.raises(InfrastructureError, match="lost its worker 10 times"):
        dispatcher.collect_results()
