"""`playbook.yaml` in pyinfra's own operations."""

from pyinfra import host
from pyinfra.facts.files import Directory
from pyinfra.facts.server import Command
from pyinfra.operations import apt, docker, files, server, systemd
from pyinfra.operations.util import any_changed

UNIT = "/etc/systemd/system/rigfleet-chat.service"
data = host.data


def put(path: str, mode: str = "644", in_new_folder: bool = True) -> object:
    return files.put(data.files + path, path, mode=mode, create_remote_dir=in_new_folder)


repositories = [
    put(f"/etc/apt/{folder}/rigfleet-{vendor}.{kind}", in_new_folder=False)
    for folder, kind in (("keyrings", "gpg"), ("sources.list.d", "list"))
    for vendor in ("nvidia", "container_toolkit")
]
modules = [
    put("/etc/modprobe.d/rigfleet-nouveau.conf"),
    put("/etc/modules-load.d/rigfleet-nvidia.conf"),
]
persistence = put("/etc/systemd/system/nvidia-persistenced.service.d/rigfleet.conf")
daemon = put("/etc/docker/daemon.json")

apt.update(_if=any_changed(*repositories))
apt.packages(data.first_packages, no_recommends=True)
software = apt.packages(data.packages, no_recommends=True)
if loose := set(data.held) - set((host.get_fact(Command, "apt-mark showhold") or "").split()):
    server.shell(f"apt-mark hold {' '.join(loose)}")

server.shell("update-initramfs -u", _if=any_changed(*modules))
if not host.get_fact(Directory, "/sys/module/nvidia"):
    server.shell("modprobe -a nvidia nvidia-uvm")
systemd.service(
    "nvidia-persistenced", restarted=True, daemon_reload=True, _if=persistence.did_change
)
systemd.service("nvidia-persistenced", enabled=True)
systemd.service("docker", restarted=True, _if=[daemon.did_change, software.did_not_change])
systemd.service("docker", enabled=True)

docker.image(data.image)
files.directory(data.model_dir)
for name, sha256 in data.weights.items():
    url, path = f"{data.model_url}/{name}", f"{data.model_dir}/{name}"
    files.download(url, path, mode="444", sha256sum=sha256)

inputs = [
    put("/etc/rigfleet/firewall.nft"),
    put(data.overlay),
    put("/etc/rigfleet/secrets/chat.env", "600"),
    files.template(data.files + UNIT, UNIT, mode="644", create_remote_dir=False, **data.settings),
]
systemd.service("rigfleet-chat", restarted=True, daemon_reload=True, _if=any_changed(*inputs))
systemd.service("rigfleet-chat", enabled=True)

ask = f"curl -sf -H 'Authorization: Bearer {data.api_key}' -d {{}} 127.0.0.1:8000/v1/completions"
server.shell(f"for _ in $(seq 300); do {ask} | grep -q ' 5,' && exit; sleep 0.2; done; false")
