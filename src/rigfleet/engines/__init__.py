"""One file per engine: its images, its files, its limits and its command line."""

from rigfleet.engines.interface import Engine
from rigfleet.engines.vllm import Vllm

ENGINES: dict[str, Engine] = {"vllm": Vllm()}
