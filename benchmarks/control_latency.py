"""How long a live decision takes with 100 devices and 1,000 elements: the outcome in, the next decision out.

On a busy machine the wall clock also counts the turns of other programs. CPU time, over all threads, does not.
"""

import io
import time

import jax
import numpy as np

import aerofresh

SLOTS = 10_000
SIZE = {"devices.count": 100, "ris.elements": 1000, "training.samples": 2400}
IN_FLIGHT = {"activation.model": "periodic", "activation.buffered": True, "uav.speed_m_per_s": 10}
CASES = [
    ("lookahead", "paper", {}),
    ("lookahead", "periodic, buffered, in flight", IN_FLIGHT),
    ("lookahead", "three UAVs", {"uav.count": 3}),
    ("learner", "paper", {}),
    ("ppo", "paper", {}),
]


def now_s():
    return time.perf_counter(), time.process_time()


def in_python_s(controller):
    took_s, decision = [], controller.decide()
    for passes in np.random.default_rng(0).random((SLOTS, len(decision.uavs))) < 0.5:
        delivered = [one and uav.device is not None for one, uav in zip(passes, decision.uavs, strict=True)]
        started_s = now_s()
        controller.report(delivered)
        decision = controller.decide()
        took_s.append(np.subtract(now_s(), started_s))
    return took_s


class Stopwatch(io.TextIOBase):
    """Takes `control`'s answers, and notes when each is complete."""

    def __init__(self):
        self.times_s = []

    def write(self, text):
        if text.endswith("\n"):
            self.times_s.append(now_s())


def over_lines_s(scenario, policy):
    answers = Stopwatch()
    aerofresh.control(scenario, policy, requests=io.BytesIO(b'{"delivered": false}\n' * SLOTS), answers=answers)
    return np.diff(answers.times_s, axis=0)


def main():
    jax.config.update("jax_cpu_enable_async_dispatch", False)  # as the command `control` does
    print("| Policy | Scenario | Through | Median (us) | 99th percentile (us) | The same in CPU time (us) |")
    print("| --- " * 6 + "|")
    for policy, about, changes in CASES:
        scenario = aerofresh.load_scenario("paper", SIZE | changes)
        interfaces = {
            "Controller": in_python_s(aerofresh.Controller(scenario, policy)),
            "JSON lines": over_lines_s(scenario, policy),
        }
        for interface, took_s in interfaces.items():
            (median_us, _), (slow_us, slow_cpu_us) = np.percentile(took_s, [50, 99], axis=0) * 1e6
            print(f"| {policy} | {about} | {interface} | {median_us:.0f} | {slow_us:.0f} | {slow_cpu_us:.0f} |")


if __name__ == "__main__":
    main()
