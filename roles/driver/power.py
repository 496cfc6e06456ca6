"""The unit that applies power caps at each boot."""

import json
from importlib.resources import files

from rigfleet.onhost import layout
from rigfleet.planner.steps import SetPowerCaps
from rigfleet.roles.target import Target


def set_caps(target: Target, step: SetPowerCaps) -> None:
    if step.lifted:
        target.helper.call("power.lift", addresses=step.lifted)
    if not step.caps:
        _remove_unit(target)
        return
    unit = (files(__package__) / "power.service").read_text().format(helper=layout.CURRENT_HELPER)
    target.put(layout.POWER_CAPS, json.dumps(step.caps, indent=2) + "\n")
    target.put(layout.UNITS / layout.POWER_UNIT, unit)
    name = layout.POWER_UNIT
    target.shell.run(
        f"systemctl enable {name} && systemctl restart {name} || "
        f"{{ journalctl -qu {name} -o cat -n 5; exit 1; }}",
        "The power caps could not be set.",
    )


def _remove_unit(target: Target) -> None:
    target.shell.attempt(f"systemctl disable --now --no-reload {layout.POWER_UNIT}")
    for path in (layout.UNITS / layout.POWER_UNIT, layout.POWER_CAPS):
        target.put(path, None)
    target.shell.attempt("systemctl daemon-reload")
