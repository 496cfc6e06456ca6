"""The gate admits groups of hosts to switch: a canary, then batches, until one fails."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from rigfleet.domain.failure import Failure
from rigfleet.domain.settings import Rollout

Group = tuple[str, ...]
"""Hosts that switch as one."""


class Gate:
    def __init__(self, rollout: Rollout) -> None:
        self._rollout = rollout
        self._canary_passed = False
        self._failed: Group | None = None

    def admit(
        self, groups: Sequence[Group], switch: Callable[[Group], bool]
    ) -> Iterator[tuple[Group, Failure]]:
        """Switch groups, given in manifest order. Yields those that a failure held back."""
        for wave in self._waves(groups):
            if self._failed:
                halted = Failure(
                    f"Not switched: the rollout stopped when {', '.join(self._failed)} failed.",
                    "mend that failure and run again. This host still runs what it ran before.",
                )
                yield from ((group, halted) for group in wave)
                continue
            with ThreadPoolExecutor(len(wave)) as pool:
                passed = list(pool.map(switch, wave))
            self._failed = next((g for g, ok in zip(wave, passed, strict=True) if not ok), None)
            self._canary_passed = True

    def _waves(self, groups: Sequence[Group]) -> list[list[Group]]:
        rest = list(groups)
        waves = []
        if rest and not self._canary_passed:
            canary = next((group for group in rest if self._rollout.canary in group), rest[0])
            rest.remove(canary)
            waves.append([canary])
        batch = self._rollout.batch
        size = batch if isinstance(batch, int) else math.ceil(len(groups) * int(batch[:-1]) / 100)
        return waves + [rest[start : start + size] for start in range(0, len(rest), size or 1)]
