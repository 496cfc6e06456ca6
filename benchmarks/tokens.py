"""Tokens per second from real llama.cpp on the CPU: under our unit, and started by hand.

By hand, the container has the same image, arguments and variables, and Docker's defaults for all
else. Each turn starts it afresh, and times one request after one that warms it up.
"""

import json
import shlex
import statistics
from collections.abc import Iterator

from benchmarks.figures import Figure, interleaved, ratios
from benchmarks.rack import Rack
from tests.support import llama_cpp
from tests.support.fleet import LabFleet
from tests.support.ssh import Box, eventually

ROUNDS = 5
TOKENS = 64
MODEL = "/srv/smollm2.gguf"


def measure(rack: Rack, rounds: int) -> Iterator[Figure]:
    rack.power_off()
    (box,) = rack.serving(1)
    box.write(MODEL, llama_cpp.smollm2())
    image = llama_cpp.publish_image(rack.lab.registry)
    fleet = LabFleet(rack.folder / "tokens", rack.lab, rack.hub, image)
    chat = {"engine": "llama.cpp", "model": {"path": MODEL}, "context": 512, "max_seqs": 1}
    fleet.describe([box], chat=chat)
    fleet.deploy().succeeded()
    by_hand = _same_container(box)
    box.run("systemctl stop rigfleet-chat")

    def speed(start: str, stop: str) -> float:
        box.run(start)
        eventually(lambda: box.request("/health"))
        _generate(box, 8)
        seconds = _generate(box, TOKENS)
        box.run(stop)
        return TOKENS / seconds

    turns = {
        "our unit": lambda: speed("systemctl start rigfleet-chat", "systemctl stop rigfleet-chat"),
        "by hand": lambda: speed(by_hand, "docker rm --force by-hand"),
    }
    speeds = interleaved(turns, rounds)
    rack.power_off()
    yield from (Figure(name, each, "tokens/s") for name, each in speeds.items())
    hand = speeds["by hand"]
    noise = (max(hand) - min(hand)) / 2 / statistics.median(hand)
    least = 1 - noise if rounds > 1 else None
    yield Figure("our unit / by hand", ratios(*speeds.values()), "x", least=least)


def _same_container(box: Box) -> str:
    (ours,) = json.loads(box.run("docker inspect rigfleet-chat"))
    config = ours["Config"]
    words = ["docker", "run", "--detach", "--name=by-hand", "--publish=127.0.0.1:8000:8000"]
    words += [f"--volume={each['Source']}:{each['Destination']}" for each in ours["Mounts"]]
    words += [f"--env={each}" for each in config["Env"]]
    return shlex.join(
        [*words, f"--entrypoint={config['Entrypoint'][0]}", config["Image"], *config["Cmd"]]
    )


def _generate(box: Box, tokens: int) -> float:
    """The seconds that a client on the host waits."""
    body = {
        "prompt": "Once upon a time",
        "max_tokens": tokens,
        "temperature": 0,
        "ignore_eos": True,
    }
    curl = ["curl", "-sf", "--json", json.dumps(body), "--write-out", "\\n%{time_total}"]
    output = box.run(shlex.join([*curl, "127.0.0.1:8000/v1/completions"]))
    answer, _, seconds = output.rpartition("\n")
    assert json.loads(answer)["usage"]["completion_tokens"] == tokens
    return float(seconds)
