"""Whether `rigfleet bench` tells the truth: `make bench`.

It is held against a stand-in server whose delays are known, and then against `vllm bench serve` on
real vLLM in the lab, in alternating rounds. Given a FOLDER of `rigfleet demo --keep`, it uses that
lab and leaves it up.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from tests.standins.openai_server import Server
from tests.support.demo import demo_folder
from tests.support.fleet import RIGFLEET, FleetFolder
from tests.support.ssh import Box

Figures = Mapping[str, float]

FIRST_TOKEN_S, BETWEEN_TOKENS_S = 0.5, 0.02
PROMPT_TOKENS, OUTPUT_TOKENS, REQUESTS = 64, 16, 3
LAB_USERS, ROUNDS = 4, 3
NEAR_KNOWN, NEAR_VLLM = 0.05, 0.10

VLLM_BENCH = f"""
docker exec rigfleet-chat vllm bench serve --backend openai --model chat --tokenizer /model \
    --base-url http://127.0.0.1:8000 --dataset-name random --ignore-eos --temperature 0 \
    --random-input-len {PROMPT_TOKENS} --random-output-len {OUTPUT_TOKENS} --seed $(date +%s) \
    --max-concurrency {LAB_USERS} --num-prompts {LAB_USERS * REQUESTS} \
    --save-result --result-dir /tmp --result-filename peer.json >&2
docker exec rigfleet-chat cat /tmp/peer.json
"""


def ours(fleet: FleetFolder, users: int, passes: int, *aim: str) -> Figures:
    load = {
        "--users": users,
        "--passes": passes,
        "--requests": REQUESTS,
        "--prompt-tokens": PROMPT_TOKENS,
        "--output-tokens": OUTPUT_TOKENS,
    }
    options = [f"{name}={value}" for name, value in load.items()]
    (run,) = fleet.rigfleet("bench", *aim, *options, "--json").succeeded().json["runs"]
    (level,) = run["levels"]
    return {
        "first token, ms": level["first_token_ms"]["median"],
        "between tokens, ms": level["between_tokens_ms"]["median"],
        "total tokens/s": level["total_tokens_per_s"],
        "tokens/s for each user": level["user_tokens_per_s"],
    }


def known(users: int) -> Figures:
    request_s = FIRST_TOKEN_S + (OUTPUT_TOKENS - 1) * BETWEEN_TOKENS_S
    return {
        "first token, ms": FIRST_TOKEN_S * 1000,
        "between tokens, ms": BETWEEN_TOKENS_S * 1000,
        "total tokens/s": users * OUTPUT_TOKENS / request_s,
        "tokens/s for each user": 1 / BETWEEN_TOKENS_S,
    }


def vllms(box: Box) -> Figures:
    result = json.loads(box.run(VLLM_BENCH))
    assert result["completed"] == LAB_USERS * REQUESTS
    return {
        "first token, ms": result["median_ttft_ms"],
        "between tokens, ms": result["median_itl_ms"],
        "total tokens/s": result["output_throughput"],
        "tokens/s for each user": 1000 / result["median_tpot_ms"],
    }


def worst_gap(title: str, rounds: Sequence[tuple[Figures, Figures]]) -> float:
    print(title, flush=True)
    gaps = []
    for name in rounds[0][0]:
        own, other = (median(each[side][name] for each in rounds) for side in (0, 1))
        ratios = [a[name] / b[name] for a, b in rounds]
        spread = f" ({min(ratios):.3f} to {max(ratios):.3f})" if rounds[1:] else ""
        print(f"  {name:24}{own:8.1f} against {other:8.1f}, ratio {median(ratios):.3f}{spread}")
        gaps.append(abs(median(ratios) - 1))
    return max(gaps)


def against_known_delays(scratch: FleetFolder) -> float:
    with Server(FIRST_TOKEN_S, BETWEEN_TOKENS_S) as server:
        return max(
            worst_gap(
                f"Known delays, {users} at once",
                [(ours(scratch, users, 3, "--url", server.url), known(users))],
            )
            for users in (1, 16)
        )


def against_vllm(fleet: FleetFolder) -> float:
    box = Box("lab1", fleet.path / "ssh_config")
    rounds = [
        (ours(fleet, LAB_USERS, 1, "chat", "--limit", box.name), vllms(box)) for _ in range(ROUNDS)
    ]
    return worst_gap(f"`vllm bench serve`, {LAB_USERS} at once", rounds)


@contextmanager
def lab(scratch: FleetFolder) -> Iterator[FleetFolder]:
    if sys.argv[1:]:
        yield FleetFolder(Path(sys.argv[1]))
        return
    demo = scratch.run([*RIGFLEET, "demo", "--keep"], timeout=1800)
    folder = demo_folder(demo.stdout)
    try:
        demo.succeeded()
        fleet = FleetFolder(folder)
        # Three ranks on fewer cores would measure the scheduler.
        one_rank = fleet.manifest.read_text().replace("tensor_parallel: 3", "tensor_parallel: 1")
        fleet.manifest.write_text(one_rank)
        fleet.rigfleet("stop", "--yes", "--limit", "lab2").succeeded()
        fleet.rigfleet("apply", "--yes").succeeded()
        yield fleet
    finally:
        scratch.rigfleet("lab", "down", str(folder)).succeeded()
        shutil.rmtree(folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        scratch = FleetFolder(Path(folder))
        known_gap = against_known_delays(scratch)
        with lab(scratch) as fleet:
            vllm_gap = against_vllm(fleet)
    if known_gap > NEAR_KNOWN or vllm_gap > NEAR_VLLM:
        raise SystemExit(
            f"Missed: it should be within {NEAR_KNOWN:.0%} of the known delays, "
            f"and within {NEAR_VLLM:.0%} of `vllm bench serve`."
        )


if __name__ == "__main__":
    main()
