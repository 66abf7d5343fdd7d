from governor._stores.memory import CLOSED_RUNS_KEPT, MemoryStore
from tests.stores.calls import books, close, settle, start, statuses


def test_only_closed_runs_with_generated_ids_are_limited_in_number():
    store = MemoryStore()
    start(store, "running", "running", named=False)
    start(store, "parked", "parked", named=False)
    close(store, "open", run="parked", writer="parked", park=True)
    start(store, "named", "named")
    close(store, run="named", writer="named")
    generated = [str(number) for number in range(CLOSED_RUNS_KEPT + 5)]
    for name in generated:
        start(store, name, name, named=False)
        close(store, run=name, writer=name)
    settle(store, None, 5, run="0", writer="0")
    assert set(statuses(store)) == {"running", "parked", "named", *generated[5:]}
    assert books(store) == (5, 0, 0)
