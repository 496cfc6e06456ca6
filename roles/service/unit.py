"""A release's systemd unit."""

from functools import cache
from importlib.resources import files

import jinja2

from rigfleet.domain.settings import FolderModel
from rigfleet.domain.snapshot import Snapshot
from rigfleet.engines.interface import DRAIN_S
from rigfleet.onhost import layout
from rigfleet.planner.steps import StartRelease
from rigfleet.roles.service.container import container_name, run_words
from rigfleet.roles.systemd import PLAIN, quote


def render_unit(step: StartRelease, snapshot: Snapshot) -> str:
    model = step.service.model
    folders = [step.binding.data_dir, *([model.path] if isinstance(model, FolderModel) else [])]
    return _template().render(
        name=step.instance,
        release=step.spec.id,
        container=container_name(step.instance),
        has_cards=bool(step.spec.cards),
        # This setting has other quoting rules. Without it, a late disk only costs a restart.
        mounted=list(filter(PLAIN.fullmatch, folders)),
        secrets=layout.secrets_file(step.instance),
        firewall=layout.CONFIG_FILES["firewall"],
        cdi_spec=layout.CDI_SPEC,
        stop_s=DRAIN_S + 10,
        run=list(run_words(step, snapshot)),
    )


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        undefined=jinja2.StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["quote"] = quote
    return environment.from_string((files(__package__) / "unit.service.j2").read_text())
