"""The stages of the global search: smoothed ascent, simulated annealing and line searches."""

import numpy as np
lazy from scipy import optimize

from rocformula._core.batches import track_progress
from rocformula._core.combination.markers import Markers
from rocformula._core.combination.methods.line_search import search_line
from rocformula._core.combination.methods.smoothing import SmoothedCriterion
from rocformula._core.combination.objective import Objective
from rocformula._core.linalg import normalize_rows
from rocformula._core.rank_kernel.ranking import RELATIVE_TOLERANCE, find_first_best
from rocformula._core.typing import Floats

# A wide initial bandwidth avoids local maxima, and a narrow one can resolve a sharp peak.
_BANDWIDTH_SCHEDULES = (0.1, 0.03, 0.01, 0.003), (0.03, 0.01, 0.003, 0.001)
_CELLS_PER_STEP = 12_000
# A large sample's criterion is almost smooth, so further annealing steps gain little.
_MAX_TOTAL_CELLS = 30_000_000
_MAX_STEP_LENGTH = 0.5
_STEP_LENGTH_RATIO = 50.0  # of the longest step to the shortest
_INITIAL_TEMPERATURE = 3.0
_FINAL_TEMPERATURE = 0.2
_STEPS_PER_SELECTION = 10


def maximize_smoothed_criterion(start: Floats, markers: Markers, objective: Objective) -> Floats:
    """Maximize at decreasing bandwidths, and return the coefficients after each."""
    criterion = SmoothedCriterion(markers.whitened, objective)

    def compute_loss(direction: Floats, bandwidth: float) -> tuple[float, Floats]:
        norm = np.linalg.norm(direction)
        value, gradient = criterion(direction / (norm * bandwidth))
        gradient -= direction * (gradient @ direction) / norm**2
        return -value, -gradient / (norm * bandwidth)

    directions = []
    for bandwidths in track_progress(_BANDWIDTH_SCHEDULES, "Smoothed ascent"):
        direction = normalize_rows(markers.whiten_coefficients(start))
        for bandwidth in bandwidths:
            result = optimize.minimize(
                compute_loss,
                direction,
                args=(bandwidth,),
                method="L-BFGS-B",
                jac=True,
                options={"maxfun": 30},
            )
            direction = normalize_rows(result.x)
            directions.append(direction)
    return np.array(directions) @ markers.whitener.T


def run_annealing(
    starts: Floats, markers: Markers, objective: Objective, n_steps: int, rng: np.random.Generator
) -> Floats:
    """Return candidate coefficients: the chains' initial states, each new best, and final states.

    The chains move in whitened coordinates, so correlation does not slow them, and they never
    propose directions outside the markers' span, which contain only rounding noise.
    """
    n_rows = len(markers.values)
    n_chains = 2 * int(np.clip(_CELLS_PER_STEP // (2 * n_rows), 2, 64))
    n_steps = min(n_steps, max(_MAX_TOTAL_CELLS // (n_rows * n_chains), 10))
    whitened = np.ascontiguousarray(markers.whitened.T)
    noise = markers.noise / markers.axis_stds.min()

    def draw_directions() -> Floats:
        # Drawing in marker coordinates and projecting makes the moves independent of the basis.
        return normalize_rows(rng.standard_normal((n_chains, len(markers.basis))) @ markers.basis)

    states = normalize_rows(markers.whiten_coefficients(starts))[np.arange(n_chains) % len(starts)]
    states[n_chains // 2 :] = draw_directions()[n_chains // 2 :]
    values = objective(states @ whitened, noise)
    candidates = [states.copy()]
    best_value = values.max()

    temperatures = np.geomspace(_INITIAL_TEMPERATURE, _FINAL_TEMPERATURE, n_steps) / n_rows
    for step, temperature in enumerate(track_progress(temperatures, "Annealing")):
        lengths = _MAX_STEP_LENGTH * _STEP_LENGTH_RATIO ** -rng.random((n_chains, 1))
        moves = draw_directions()
        # Half the moves follow the difference of two states, which tends to lie along a ridge.
        first_states, second_states = states[rng.integers(n_chains, size=(2, n_chains // 2))]
        moves[::2] = normalize_rows(first_states - second_states) + 0.3 * moves[::2]
        proposals = normalize_rows(states + lengths * moves)
        proposal_values = objective(proposals @ whitened, noise)
        if proposal_values.max() > best_value * (1 + RELATIVE_TOLERANCE):
            candidates.append(proposals[[find_first_best(proposal_values)]])
            best_value = proposal_values.max()
        # The factor values * (1 - values) makes the temperature act on the criterion's logit.
        max_decrease = temperature * values * (1 - values) * rng.exponential(size=n_chains)
        is_accepted = proposal_values >= values * (1 - RELATIVE_TOLERANCE) - max_decrease
        states[is_accepted] = proposals[is_accepted]
        values[is_accepted] = proposal_values[is_accepted]
        if step % _STEPS_PER_SELECTION == _STEPS_PER_SELECTION - 1:
            donors = rng.integers(n_chains, size=n_chains)
            is_worse = values[donors] > values * (1 + RELATIVE_TOLERANCE)
            is_replaced = is_worse & (rng.random(n_chains) < 0.25)
            states[is_replaced] = states[donors[is_replaced]]
            values[is_replaced] = values[donors[is_replaced]]
    return normalize_rows(np.vstack([*candidates, states]) @ markers.whitener.T)


def refine_coordinatewise(coefficients: Floats, markers: Markers, objective: Objective) -> Floats:
    """Run an exact line search along each marker, which also centers the result on its plateau."""
    axes = np.eye(len(coefficients))[markers.values.any(axis=0)]
    for axis in track_progress(axes, "Line searches"):
        coefficients = search_line(coefficients, axis, markers, objective)
    return coefficients
