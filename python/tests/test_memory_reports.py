from tensorspan._bridge import memory_reports


def test_only_a_repeatedly_slow_measurement_delays_the_next(monkeypatch):
    now, costs = [1.0], [0.05, 0.0, 0.05, 0.05, 0.0]

    def measure():
        now[0] += costs.pop(0)
        return (5 - len(costs)) * 2**30

    monkeypatch.setattr(memory_reports, "perf_counter", lambda: now[0])
    monkeypatch.setattr(memory_reports, "_bytes_in_use", measure)
    reports = memory_reports.MemoryReports()
    assert [reports.take() for _ in range(5)] == [2**30, 2 * 2**30, 3 * 2**30, 4 * 2**30, None]
