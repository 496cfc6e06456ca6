"""A host's images and its weights come from different servers, and so arrive at the same time."""

from collections.abc import Callable, Sequence

import gevent

from rigfleet.planner.steps import FetchWeights, PullImage, Step

Lane = list[Step]
"""Steps that follow one another."""


def lanes_from(step: Step, due: Sequence[Step]) -> list[Lane]:
    """The step, and what goes with it. By a host's first pull, its model is known to fit."""
    weights: Lane = [each for each in due if isinstance(each, FetchWeights)]
    if not (isinstance(step, PullImage) and weights):
        return [[step]]
    return [[each for each in due if isinstance(each, PullImage)], weights]


def travel(lanes: Sequence[Lane], perform: Callable[[Step], None]) -> None:
    """The first lane to fail stops the others, so that the user need not wait to hear of it."""

    def follow(lane: Lane) -> Exception | None:
        try:
            for step in lane:
                perform(step)
        except Exception as error:  # Raised below. Left here, gevent would print it as well.
            return error
        return None

    if len(lanes) == 1:
        for step in lanes[0]:
            perform(step)
        return
    greenlets = [gevent.spawn(follow, lane) for lane in lanes]
    try:
        with gevent.iwait(greenlets) as ending:
            for ended in ending:
                if error := ended.get():
                    raise error
    finally:
        gevent.killall(greenlets)
