"""Model weights, fetched by the host itself."""

from dataclasses import asdict

from rigfleet.planner.steps import FetchWeights
from rigfleet.roles.role import Role, Target


def fetch(target: Target, step: FetchWeights) -> None:
    model = step.model
    request = {
        "data_dir": target.host.data_dir,
        "id": model.weights_id,
        "model": {"repo": model.repo, "commit": model.commit, "files": [*map(asdict, model.files)]},
        "hub": target.host.hub_url,
        "token": target.resolver.token(step.token),
        "suspects": step.suspects,
        "env": target.resolver.variables(target.host.download_env),
    }
    # A download left by an interrupted run can be stopped, since this one resumes it.
    target.helper.job("download", "weights.fetch", request, target.say, preempt=True)
    target.suspects.pop(model.weights_id, None)


ROLE = Role("weights", "Fetch weights", {FetchWeights: fetch})
