import pytest
from tests.standins import engine
from tests.standins.gpus.repositories import Vendors
from tests.standins.hub import Hub
from tests.support.fleet import FleetFolder
from tests.support.ssh import Box

from rigfleet.lab import machine
from rigfleet.lab.lab import Lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    with Lab.starting(tmp_path_factory.mktemp("lab")) as lab:
        yield lab
    lab.down()


@pytest.fixture(scope="session")
def image(lab):
    return engine.publish(lab.registry)


@pytest.fixture(scope="session")
def lab_hub(lab):
    with Hub(lab.network.gateway) as hub:
        hub.publish("acme/tiny")
        yield hub


@pytest.fixture(scope="session")
def vendors(lab, tmp_path_factory):
    machine.install({"cc": "gcc", "/usr/include/stdio.h": "libc6-dev", "gpg-agent": "gpg-agent"})
    with Vendors(tmp_path_factory.mktemp("vendors"), lab.network.gateway) as vendors:
        yield vendors


@pytest.fixture(scope="module")
def boot(lab):
    """Boots a bare host for this module. `prepare` may add files to it first."""
    booted = []

    def boot(prepare=None, password=None, suite="trixie"):
        host = lab.add_host(suite)
        booted.append(host)
        if prepare:
            prepare(host.files)
        host.start()
        host.wait_for_ssh()
        if password:
            Box(host.name, lab.ssh_config).run(
                f"echo 'ops:{password}' | chpasswd; sed -i 's/NOPASSWD: //' /etc/sudoers.d/lab"
            )
        return Box(host.name, lab.ssh_config, host, password)

    yield boot
    for host in booted:
        host.stop()


class LabFleet(FleetFolder):
    """A fleet folder whose services default to the stand-in engine, on the CPU."""

    def __init__(self, path, lab, hub, image):
        super().__init__(path)
        self.service = {"model": "acme/tiny", "image": image, "device": "cpu"}
        self.defaults = {
            "ssh": {"config": str(lab.ssh_config)},
            "registries": {lab.registry.address: {"insecure": True}},
            "mirrors": {"hub": {"url": hub.url}},
        }

    def describe(self, hosts, rollout=None, **services):
        """`hosts` is a list of boxes, or a map from name to settings."""
        hosts = hosts if isinstance(hosts, dict) else {box.name: {} for box in hosts}
        self.write(
            defaults=self.defaults,
            hosts=hosts,
            services={
                name: {"hosts": list(hosts), **self.service, **settings}
                for name, settings in services.items()
            },
            rollout={"ready_timeout": 60, **(rollout or {})},
        )

    def deploy(self, *arguments):
        return self.pyinfra("-y", *arguments)

    def changes(self):
        hosts = self.rigfleet("plan", "--json").succeeded().json["hosts"]
        return [change for host in hosts.values() for change in host["changes"]]


@pytest.fixture(scope="session")
def new_fleet(tmp_path_factory, lab, lab_hub, image):
    return lambda: LabFleet(tmp_path_factory.mktemp("fleet"), lab, lab_hub, image)


@pytest.fixture
def fleet(new_fleet):
    return new_fleet()
