"""Which cards each service gets, and its tensor-parallel size."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from rigfleet.domain.failure import Failure
from rigfleet.domain.hashing import short_hash
from rigfleet.domain.pins import Choice, ModelFacts
from rigfleet.domain.quantities import plural
from rigfleet.domain.settings import Service
from rigfleet.domain.snapshot import Gpu, Link, Snapshot
from rigfleet.engines import ENGINES

LARGEST_TP = 16
PATHS_BEST_FIRST = ("PIX", "PXB", "PHB", "NODE", "SYS")


@dataclass(frozen=True)
class Placement:
    cards: tuple[Gpu, ...]
    tensor_parallel: int
    reason: str


def check_size(service: Service, model: ModelFacts) -> None:
    if service.tensor_parallel != "auto":
        why = ENGINES[service.engine].why_not_split(model, service.tensor_parallel)
        if why:
            sizes = ", ".join(map(str, _valid_sizes(service, model)))
            raise Failure(
                f"{service.name} cannot have `tensor_parallel: {service.tensor_parallel}`: {why}.",
                f"choose one of {sizes}, or `auto`.",
            )


def check_count(services: Sequence[Service], available: int) -> None:
    needs = {service.name: _fewest_cards(service) for service in services}
    if sum(needs.values()) > available:
        asked = ", ".join(f"{name} needs {count}" for name, count in needs.items())
        raise Failure(
            f"This host has {plural(available, 'usable card')}, and {asked}.",
            "lower `tensor_parallel` or `pipeline_parallel`, or move a service to another host.",
        )


def on_cpu(service: Service) -> Placement:
    size = 1 if service.tensor_parallel == "auto" else service.tensor_parallel
    return Placement((), size, "on the CPU")


def place_as_locked(
    services: Sequence[Service],
    models: Mapping[str, ModelFacts],
    snapshot: Snapshot,
    choices: Mapping[str, Choice],
) -> dict[str, Placement]:
    """Earlier choices stand while their inputs do, unless another service now needs the room."""
    locked = {
        service.name: replace(service, cards=choice.cards, tensor_parallel=choice.tensor_parallel)
        for service in services
        if (choice := choices.get(service.label))
        and choice.inputs == _inputs(service, models[service.name], snapshot)
    }
    try:
        held = [locked.get(service.name, service) for service in services]
        placed = place(held, models, snapshot.gpus, snapshot.links)
    except Failure:
        return place(services, models, snapshot.gpus, snapshot.links)
    return placed | {name: replace(placed[name], reason="as in the lock") for name in locked}


def choice_of(service: Service, model: ModelFacts, placed: Placement, snapshot: Snapshot) -> Choice:
    cards = tuple(card.address for card in placed.cards)
    return Choice(_inputs(service, model, snapshot), cards, placed.tensor_parallel)


def _inputs(service: Service, model: ModelFacts, snapshot: Snapshot) -> str:
    asked = (service.cards, service.tensor_parallel, service.pipeline_parallel)
    cards = [(gpu.address, gpu.name) for gpu in snapshot.gpus]
    bridges = sorted(sorted(link.ends) for link in snapshot.links if link.nvlinks)
    # `cards: [display]` or a UUID can come to mean another card on the same bus.
    named = [
        gpu.address
        for index, gpu in enumerate(snapshot.gpus)
        if service.cards != "auto" and any(_is_named(gpu, index, each) for each in service.cards)
    ]
    return short_hash([asked, model.config, cards, bridges, named])


def place(
    services: Sequence[Service],
    models: Mapping[str, ModelFacts],
    gpus: Sequence[Gpu],
    links: Sequence[Link],
) -> dict[str, Placement]:
    """Listed cards are settled first, then fixed sizes, and `auto` shares out the rest."""
    check_count(services, len(gpus))
    order = sorted(services, key=lambda s: (s.cards == "auto", s.tensor_parallel == "auto", s.name))
    placed: dict[str, Placement] = {}
    for position, service in enumerate(order):
        owners = {card: name for name, each in placed.items() for card in each.cards}
        free = [gpu for gpu in gpus if gpu not in owners]
        model = models[service.name]
        if service.cards == "auto":
            waiting = order[position:]
            check_count(waiting, len(free))
            spare = len(free) - sum(map(_fewest_cards, waiting))
            size, reason = _size(service, model, _fewest_cards(service) + spare // len(waiting))
            cards = _best_cards(free, links, size * service.pipeline_parallel)
        else:
            cards = _listed_cards(service, gpus, owners)
            size, reason = _size(service, model, len(cards))
            if size * service.pipeline_parallel != len(cards):
                raise Failure(
                    f"{service.name} lists {plural(len(cards), 'card')}, but would use "
                    f"{size * service.pipeline_parallel}: TP={size} ({reason}) "
                    f"and PP={service.pipeline_parallel}.",
                    "make `cards`, `tensor_parallel` and `pipeline_parallel` agree.",
                )
        placed[service.name] = Placement(cards, size, reason)
    return placed


def _fewest_cards(service: Service) -> int:
    size = 1 if service.tensor_parallel == "auto" else service.tensor_parallel
    return size * service.pipeline_parallel


def _valid_sizes(service: Service, model: ModelFacts) -> list[int]:
    engine = ENGINES[service.engine]
    return [size for size in range(1, LARGEST_TP + 1) if not engine.why_not_split(model, size)]


def _size(service: Service, model: ModelFacts, cards: int) -> tuple[int, str]:
    if service.tensor_parallel != "auto":
        return service.tensor_parallel, "as set"
    most = max(cards // service.pipeline_parallel, 1)
    size = max(size for size in _valid_sizes(service, model) if size <= most)
    why_not_more = ENGINES[service.engine].why_not_split(model, most)
    return size, why_not_more or f"the most that {plural(cards, 'card')} allow"


def _best_cards(free: Sequence[Gpu], links: Sequence[Link], count: int) -> tuple[Gpu, ...]:
    """Matched cards, then large ones, then the best worst link, then those with no display."""
    cost = {link.ends: -link.nvlinks or PATHS_BEST_FIRST.index(link.path) for link in links}

    def rank(cards: tuple[Gpu, ...]) -> tuple[int, int, list[int], int]:
        pairs = itertools.combinations([card.address for card in cards], 2)
        return (
            len({card.name for card in cards}),
            # In GiB, since cards of one model differ by a few MiB.
            -round(min(card.memory for card in cards) / 2**30),
            sorted((cost[frozenset(pair)] for pair in pairs), reverse=True),
            sum(card.display for card in cards),
        )

    return min(itertools.combinations(free, count), key=rank)


def _listed_cards(
    service: Service, gpus: Sequence[Gpu], owners: Mapping[Gpu, str]
) -> tuple[Gpu, ...]:
    chosen: set[Gpu] = set()
    for selector in service.cards:
        matches = [gpu for index, gpu in enumerate(gpus) if _is_named(gpu, index, selector)]
        if not matches:
            listing = (f"{i}  {gpu.name}  {gpu.address}  {gpu.uuid}" for i, gpu in enumerate(gpus))
            raise Failure(
                f"{service.name} lists the card `{selector}`, and this host has none such.",
                "name one of these in `cards`.",
                "\n".join(listing),
            )
        chosen.update(matches)
    for gpu in gpus:
        if gpu in chosen and gpu in owners:
            raise Failure(
                f"{owners[gpu]} and {service.name} both list the card at {gpu.address}.",
                "give each service its own `cards`.",
            )
    return tuple(gpu for gpu in gpus if gpu in chosen)


def _is_named(gpu: Gpu, index: int, selector: int | str) -> bool:
    word = str(selector).lower()
    if word == "display":
        return gpu.display
    # A model's name may leave out leading words, so `RTX 3060` is not an `RTX 3060 Ti`.
    return (
        word in ("all", str(index), gpu.uuid.lower())
        or word in (gpu.address, f"0000{gpu.address}", gpu.address.removeprefix("0000:"))
        or f" {gpu.name.lower()}".endswith(f" {word}")
    )
