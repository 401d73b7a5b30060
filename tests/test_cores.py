import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from aerofresh import cores


def test_answers_come_in_order_and_little_is_worked_out_ahead():
    begun = []

    def square(number):
        begun.append(number)
        return number**2

    for number, answer in enumerate(cores.in_threads(square, range(50), 3)):
        assert answer == number**2
        assert max(begun) <= number + 3
    assert sorted(begun) == list(range(50))


def test_an_error_reaches_the_reader():
    with pytest.raises(ZeroDivisionError):
        list(cores.in_threads(lambda number: 1 / number, [2, 1, 0, -1], 2))


def test_a_thread_starts_no_more():
    def others():
        return set(cores.in_threads(lambda _: threading.get_ident(), range(9), 3)) - {threading.get_ident()}

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(others).result() == set()


def test_a_large_site_gets_fewer_threads(monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: list(range(16)))
    assert [cores.thread_count(*site) for site in [(10, 1), (1000, 5), (100_000, 1)]] == [16, 4, 1]
