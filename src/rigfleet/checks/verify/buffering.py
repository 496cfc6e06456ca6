"""Telling a stream that a proxy holds back to its end from one that is merely fast.

Both arrive in a burst. But only the held one begins later when more tokens are asked for.
"""

from rigfleet.checks.client import BadReply, Body, Client, Reply

FEWEST_PIECES = 8
BURST = 0.1
"""Of the wait for the first piece."""
ROUNDS = 3
LEAST_DELAY_S = 0.1


def is_burst(reply: Reply) -> bool:
    times = reply.arrivals
    return len(times) >= FEWEST_PIECES and times[-1] - times[0] < times[0] * BURST


def check_not_held(client: Client, request: Body, tokens: int) -> None:
    """Every round must agree, so that neither a queue nor a hiccup of the network is blamed."""
    short, long = [], []
    for _ in range(ROUNDS):
        short.append(client.stream({**request, "max_tokens": 1}).arrivals[0])
        reply = client.stream({**request, "max_tokens": tokens})
        long.append(reply.arrivals[0])
        if not is_burst(reply) or min(long) - max(short) < max(LEAST_DELAY_S, *short):
            return
    raise BadReply(
        f"held {len(reply.arrivals)} pieces back for {long[-1]:.2f} s and sent them at once. "
        "Turn off buffering in the proxy before it"
    )
