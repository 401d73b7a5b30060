"""Fit and score policies from several seeds at once, in a thread for each core.

Each trial gives what it would give alone.
"""

import threading
from collections.abc import Sequence
from concurrent.futures import FIRST_EXCEPTION, CancelledError, ThreadPoolExecutor, wait

from aerofresh.cores import thread_count
from aerofresh.policies.recipe import Recipe
from aerofresh.studies.experiment import Experiment
from aerofresh.studies.progress import Progress
from aerofresh.studies.trial import Trial, run_trial
from aerofresh.world import build_world

_REPORT_EVERY_S = 0.1


def run_seeds(layout: Experiment, recipe: Recipe, progress: Progress) -> list[Trial]:
    scenario, frames, seed, train_seeds = layout.scenario, layout.frames, layout.seed, layout.seeds_of(recipe)
    if suits_threads(layout, recipe) and len(train_seeds) > 1:
        return run_together(layout, [recipe], progress)[recipe.name]
    return [run_trial(scenario, recipe, frames, seed, train_seed, progress) for train_seed in train_seeds]


def suits_threads(layout: Experiment, recipe: Recipe) -> bool:
    """Whether it runs none of a user's code."""
    return recipe.thread_safe and not (layout.scenario.own_activation or layout.scenario.own_channel)


def run_together(layout: Experiment, recipes: Sequence[Recipe], progress: Progress) -> dict[str, list[Trial]]:
    """Each recipe's trials, by its name."""
    seeds = {recipe.name: layout.seeds_of(recipe) for recipe in recipes}
    percent_done = {recipe.name: [0] * len(seeds[recipe.name]) for recipe in recipes if recipe.practises}
    abandoned = threading.Event()

    def run(recipe: Recipe, number: int) -> Trial:
        def note(_: str, done: int, total: int) -> None:
            if abandoned.is_set():
                raise CancelledError
            if recipe.practises:
                percent_done[recipe.name][number] = 99 * done // max(total, 1)

        return run_trial(layout.scenario, recipe, layout.frames, layout.seed, seeds[recipe.name][number], note)

    # Every policy's first seed goes first, and the longest of those, so that no thread waits while another compiles.
    jobs = [(recipe, number) for recipe in recipes for number in range(len(seeds[recipe.name]))]
    jobs.sort(key=lambda job: (job[1] > 0, not job[0].practises))
    build_world(layout.scenario)  # or each thread would work out the maps' tables
    pool = ThreadPoolExecutor(thread_count(len(layout.scenario.fleet.ids), len(layout.scenario.base_stations_m)))
    try:
        futures = {(recipe.name, number): pool.submit(run, recipe, number) for recipe, number in jobs}
        while (state := wait(futures.values(), _REPORT_EVERY_S, FIRST_EXCEPTION)).not_done:
            for future in state.done:
                future.result()  # raises what went wrong
            for name, percents in percent_done.items():
                progress(f"Training {name}", sum(percents) // len(percents), 100)
        for name in percent_done:
            progress(f"Training {name}", 100, 100)
        return {name: [futures[name, number].result() for number in range(len(own))] for name, own in seeds.items()}
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)
