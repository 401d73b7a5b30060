"""Plan a loop of few waypoints: seed it with tours and covers, refine it, and choose where each sortie enters it."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float

from aerofresh.arrays import Array, Scalar, ceil_div
from aerofresh.policies.routes.circuit import circuit_of
from aerofresh.policies.routes.paths import Pathfinder
from aerofresh.policies.routes.refinement import CORNER_COST, Costs, ranked, refined
from aerofresh.policies.routes.route import Corners, Route
from aerofresh.policies.routes.seeds import Places, cluster_tours, places_for, sample_of_fleet
from aerofresh.policies.routes.surrogates import FrameSurrogate, ServiceSurrogate

_SEARCH_CELLS, _FEWEST_EVALUATIONS, _MOST_EVALUATIONS, _EVALUATIONS_PER_CORNER = 150_000_000, 400, 6000, 400
_COMPLETIONS = 2
_FEWEST_SAMPLES, _SAMPLES_PER_CORNER, _MOST_SAMPLES, _EXACT_CELLS = 32, 3, 1024, 2**20
_MOST_ENTRIES = 6


class LoopPlanner:
    """For the devices and the start of one site, which may be `site.only` a part of a fleet."""

    def __init__(self, whole: ServiceSurrogate, altitudes_m: Float[Array, "Z"], generator: np.random.Generator) -> None:
        self._whole, self._site, self._altitudes_m, self._generator = whole, whole.site, altitudes_m, generator
        self._paths = Pathfinder(whole.site)
        self._places = places_for(self._paths, altitudes_m)
        self._cover = self._places.cover(self._site)
        self._samples = _FEWEST_SAMPLES + _SAMPLES_PER_CORNER * len(self._cover)

    def for_service(self) -> list[Route]:
        """The few best routes, best first. There are none if the airspace leaves no room."""
        site, whole, samples, devices = self._site, self._whole, self._samples, sample_of_fleet(self._site)
        thinned, places = whole.only(devices), self._places._replace(covers=self._places.covers[..., devices])
        costs_of = self._costs(lambda route: thinned.cost(circuit_of(site, route, samples))[0])
        seeds = self._seeds(costs_of)
        seeds += [self._completed(corners, thinned, places) for corners in seeds]
        loops = refined(self._paths, seeds, costs_of, self._evaluations(thinned.cells(samples)), self._generator)
        if len(devices) < site.device_count:  # the search has not seen everyone whom it must serve
            for _ in range(_COMPLETIONS):
                loops = [self._completed(corners, whole, self._places) for corners in loops]
        # The plain cover stays a finalist, so that the search can lose no device.
        routes = [
            (self._exact_cost(whole, route) + CORNER_COST * len(corners), route)
            for corners in [*loops, *self._flyable([self._cover])]
            if (route := self._best_entered(corners, thinned)) is not None
        ]
        return [route for _, route in sorted(routes, key=lambda one: one[0])]

    def for_frame(self, surrogate: FrameSurrogate) -> list[Route]:
        """The same for one frame, in which the way to the loop counts too."""
        costs_of = self._costs(lambda route: np.log(surrogate.cost(route)))
        evaluations = self._evaluations(surrogate.cells)
        return self._routes(refined(self._paths, self._seeds(costs_of), costs_of, evaluations, self._generator))

    def _evaluations(self, cells: int) -> int:
        wanted = min(_EVALUATIONS_PER_CORNER * (len(self._cover) + 1), _MOST_EVALUATIONS)
        return max(min(wanted, _SEARCH_CELLS // cells), _FEWEST_EVALUATIONS)

    def _seeds(self, costs_of: Costs) -> list[Corners]:
        """The cover, hovering at the start, and each tour of clusters at its best altitude."""
        tours = cluster_tours(self._site, self._altitudes_m, self._samples // 2)
        tours.append([np.array([[*self._site.start_m[:2], one_m, 0]]) for one_m in self._altitudes_m])
        by_altitude = [loops for loops in map(self._flyable, [[self._cover], *tours]) if loops]
        return [ranked(loops, costs_of)[0].corners for loops in by_altitude]

    def _completed(self, corners: Corners, surrogate: ServiceSurrogate, places: Places) -> Corners:
        """With corners for the devices that it misses, where there is a place that covers them."""
        if (route := self._paths.route(corners)) is None:
            return corners
        if not (missed := surrogate.cost(circuit_of(self._site, route, self._samples))[1]).any():
            return corners
        return next(iter(self._flyable([places.covering(self._site, corners, missed)])), corners)

    def _flyable(self, loops: Sequence[Corners]) -> list[Corners]:
        """Each with its corners and legs in the airspace, and entered at the corner nearest to the start."""
        detoured = (self._paths.with_detours(self._paths.permitted(corners)) for corners in loops)
        return [self._entered_nearby(corners) for corners in detoured if corners is not None]

    def _entered_nearby(self, corners: Corners) -> Corners:
        return np.roll(corners, -np.linalg.norm(corners[:, :3] - self._site.start_m, axis=1).argmin(), axis=0)

    def _best_entered(self, corners: Corners, surrogate: ServiceSurrogate) -> Route | None:
        """Where a sortie enters the loop, and which way it goes, decide where the battery runs low."""
        choices = [self._entered_nearby(corners), corners]
        if self._site.battery is not None and len(corners) > 1:
            entries = range(0, len(corners), ceil_div(len(corners), _MOST_ENTRIES))
            choices += [np.roll(one, -entry, axis=0) for one in (corners, corners[::-1]) for entry in entries]
        routes = self._routes(choices)
        if self._site.battery is None:
            return next(iter(routes), None)
        return min(routes, key=lambda route: self._exact_cost(surrogate, route), default=None)

    def _routes(self, loops: Sequence[Corners]) -> list[Route]:
        return [route for route in map(self._paths.route, loops) if route is not None and self._paths.can_fly(route)]

    def _exact_cost(self, surrogate: ServiceSurrogate, route: Route) -> Scalar:
        """With a sample in every slot, unless the lap is long or the fleet large."""
        samples = min(route.lap_slots, _MOST_SAMPLES, _EXACT_CELLS // surrogate.cells(1))
        return surrogate.cost(circuit_of(self._site, route, max(int(samples), self._samples)))[0]

    def _costs(self, cost_of: Callable[[Route], Scalar]) -> Costs:
        known: dict[bytes, Scalar] = {}  # about a fifth of a search's edits lead to a loop that it has tried

        def cost(corners: Corners) -> Scalar:
            if (key := corners.tobytes()) not in known:
                route = self._paths.route(corners)
                known[key] = np.inf if route is None else cost_of(route)
            return known[key]

        return lambda loops: np.array([cost(corners) for corners in loops])
