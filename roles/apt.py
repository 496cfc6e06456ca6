"""Packages and their repositories, for every role that installs some."""

import re
import shlex
import time
from collections.abc import Sequence
from functools import partial

from pyinfra.operations import apt

from rigfleet.domain.failure import Failure
from rigfleet.planner.steps import HoldPackages, InstallPackages, Repository
from rigfleet.remote.shell import Output
from rigfleet.roles.role import Target

LOCK_PATIENCE_S = 900
LOCKED = (
    "Could not get lock",
    "Unable to acquire the dpkg",
    "lock was locked",
    "lock is locked",
    "is locked by another",
)
# Keeps an edited configuration file, where dpkg would stop to ask.
APT_INSTALL = (
    "apt-get install -y --no-install-recommends "
    "-o Dpkg::Options::=--force-confdef -o Dpkg::Options::=--force-confold"
)
# --no-remove: a conflict must stop us, not take the user's packages away.
INSTALL_OPTIONS = "--no-remove -o DPkg::Lock::Timeout=5"
INTERRUPTED = ("dpkg was interrupted", "--fix-broken", "bad inconsistent state")
MEND = f"dpkg --configure -a --force-confdef --force-confold; {APT_INSTALL} -f --no-remove"
# The output goes through files, so that a lost connection cannot kill dpkg with SIGPIPE.
SHELTERED = """\
eval "$(cat)"; output=$(mktemp -d -p /run)
({command}) >"$output/1" 2>"$output/2"; status=$?
exec 3<"$output/1" 4<"$output/2"; rm -r "$output"; cat <&3; cat <&4 >&2; exit $status"""
SOURCES = "/etc/apt/sources.list.d"
KEYRINGS = "/etc/apt/keyrings"


def install_packages(target: Target, step: InstallPackages) -> None:
    refresh(target)
    install(target, step.names)


def hold_packages(target: Target, step: HoldPackages) -> None:
    mark(target, "hold", step.names)


def install(target: Target, names: Sequence[str]) -> None:
    commands = apt.packages._inner(
        list(names), no_recommends=True, extra_install_args=INSTALL_OPTIONS
    )
    for command in commands:
        run(target, str(command), f"apt could not install {', '.join(names)}.")


def install_exactly(target: Target, requests: Sequence[str], may_remove: bool = False) -> None:
    """In place of packages of our own, which may be held or newer. pyinfra would skip those."""
    options = "--allow-downgrades --allow-change-held-packages" + (
        "" if may_remove else " --no-remove"
    )
    command = f"{APT_INSTALL} {options} {shlex.join(requests)}"
    run(target, command, f"apt could not install {', '.join(requests)}.")


def mark(target: Target, state: str, names: Sequence[str]) -> None:
    run(target, f"apt-mark {state} {shlex.join(names)}", f"apt could not {state} packages.")


def versions(target: Target, name: str) -> list[str]:
    """Those on offer, newest first."""
    rows = run(target, f"apt-cache madison {shlex.quote(name)}", "apt cannot list packages.")
    return [row.split("|")[1].strip() for row in rows.splitlines() if row.count("|") == 2]


def refresh(target: Target, repository: Repository | None = None) -> None:
    """Bring apt's lists up to date, with a vendor's repository among them. Once a run will do."""
    target.once(_update, partial(_update, target))
    if repository:
        target.once(repository, partial(_add, target, repository))


def _add(target: Target, repository: Repository) -> None:
    source = f"{SOURCES}/rigfleet-{repository.name}.list"
    if is_declared_elsewhere(target, repository):
        target.put(source, None)  # Ours may have come first, and the two would conflict.
        _update(target)
        return
    _trust(target, repository)
    target.put(
        source, f"deb [signed-by={_keyring(repository)}] {repository.url} {repository.suite}\n"
    )
    only_this = f"-o Dir::Etc::SourceList={source} -o Dir::Etc::SourceParts=- --no-list-cleanup"
    output = _attempt(target, f"apt-get update -o APT::Update::Error-Mode=any {only_this}")
    if not output.ok:
        target.put(source, None)  # Left in place, it would fail every `apt update` from now on.
        problem = f"apt cannot use the repository {repository.url}."
        raise Failure(
            problem, f"check the host's network and `mirrors.{repository.name}`.", output.tail
        )


def is_declared_elsewhere(target: Target, repository: Repository) -> bool:
    """A second entry with another keyring would break apt altogether."""
    files = f"/etc/apt/sources.list {SOURCES}/*.list {SOURCES}/*.sources"
    script = (
        f'for f in {files}; do case $f in */rigfleet-*) ;; *) cat "$f"; echo; echo;; esac; done'
    )
    return declares(target.shell.attempt(script).stdout, repository)


def declares(sources: str, repository: Repository) -> bool:
    """`sources` has one-line entries and deb822 stanzas."""
    text = re.sub(r"^\s*?#.*\n?", "", sources, flags=re.MULTILINE).replace("$(ARCH)", "amd64")
    entries = re.split(r"\n\s*\n|\n(?=\s*deb\s)", text)
    location, suite = repository.url.partition("://")[2], repository.suite.split()[0]
    return any(
        location in entry and suite in entry and not re.search(r"(?im)^Enabled:\s*no", entry)
        for entry in entries
    )


def run(target: Target, command: str, problem: str) -> str:
    output = _attempt(target, command)
    if not output.ok:
        raise Failure(problem, "mend what it reports and run again.", output.tail)
    return output.stdout


def _update(target: Target) -> None:
    # Someone else's dead source is no reason to stop: the install shows whether it mattered.
    output = _attempt(target, "apt-get update")
    if not output.ok:
        target.say(f"`apt-get update` had errors: {output.tail.splitlines()[-1]}")


def _attempt(target: Target, command: str) -> Output:
    """With the host's download settings, after whoever has apt's lock or left it in a mess."""
    variables = target.resolver.variables(target.host.download_env)
    # needrestart would otherwise restart services, Docker among them, after an install.
    variables |= {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "LC_ALL": "C"}
    exports = "export " + shlex.join(f"{name}={value}" for name, value in variables.items())
    output = _when_unlocked(target, command, exports)
    if not output.ok and any(sign in output.stderr for sign in INTERRUPTED):
        target.say("finishing an install that was cut short")
        _when_unlocked(target, MEND, exports)
        output = _when_unlocked(target, command, exports)
    return output


def _when_unlocked(target: Target, command: str, exports: str) -> Output:
    deadline = None
    while True:
        output = target.shell.attempt(SHELTERED.format(command=command), exports)
        if output.ok or not any(sign in output.stderr for sign in LOCKED):
            return output
        if deadline is None:
            target.say("waiting for apt's lock, which another process has")
            deadline = time.monotonic() + LOCK_PATIENCE_S
        if time.monotonic() > deadline:
            problem = f"apt has been locked for {LOCK_PATIENCE_S // 60} minutes."
            raise Failure(problem, "let that process finish and run again.", output.tail)
        time.sleep(2)


def _trust(target: Target, repository: Repository) -> None:
    if "gpg" not in target.snapshot.system.programs:
        install(target, ["gpg", "ca-certificates"])
    url, keyring = shlex.quote(repository.key_url), _keyring(repository)
    gpg = 'gpg --homedir "$home" --batch --quiet --no-autostart'
    # Only the expected key is exported, so another one in the same file gains no trust.
    script = f"""set -e; umask 022
        home=$(mktemp -d); trap 'rm -rf "$home"' EXIT
        curl --disable -fsSL --retry 2 --max-time 60 -o "$home/key" {url}
        {gpg} --import "$home/key" || true
        {gpg} --with-colons --list-keys | sed -n '/^pub/{{n;s/^fpr:*\\([0-9A-F]*\\):/\\1/p}}'
        {gpg} --export {repository.fingerprint} > "$home/trusted"
        if [ -s "$home/trusted" ]; then install -D -m 644 "$home/trusted" {keyring}; fi"""
    found = run(target, script, f"Cannot fetch the signing key {repository.key_url}.").split()
    if repository.fingerprint not in found:
        raise Failure(
            f"The key at {repository.key_url} has the fingerprint {', '.join(found) or 'none'}, "
            f"not {repository.fingerprint}. The repository was not added.",
            f"if you trust that key, set `mirrors.{repository.name}.fingerprint`.",
        )


def _keyring(repository: Repository) -> str:
    return f"{KEYRINGS}/rigfleet-{repository.name}.gpg"
