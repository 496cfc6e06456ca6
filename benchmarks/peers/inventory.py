"""The hosts of `deploy.py`. `tools.py` names them in the environment."""

import json
import os
import socket

import paramiko


def _without_nagle(sock: socket.socket, **kwargs: object) -> paramiko.Transport:
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return paramiko.Transport(sock, **kwargs)


_data = json.loads(os.environ["PEER_DATA"]) | {"_sudo": True}
if _data["no_delay"]:
    _data["ssh_paramiko_connect_kwargs"] = {"transport_factory": _without_nagle}

rigs = (_data.pop("hosts"), _data)
