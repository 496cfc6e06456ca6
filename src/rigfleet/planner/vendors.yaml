# The vendors' apt repositories. A manifest's `mirrors` replaces `url`; `path` and `key` lie under it.
# {names} come from systems.yaml, plus {id} of the distribution.
nvidia:
  url: https://developer.download.nvidia.com/compute/cuda/repos
  path: "{cuda_folder}/x86_64"
  key: "{cuda_folder}/x86_64/{cuda_key}"
  fingerprint: "{cuda_fingerprint}"
  suite: /

container_toolkit:
  url: https://nvidia.github.io/libnvidia-container
  path: stable/deb/amd64
  key: gpgkey
  fingerprint: C95B321B61E88C1809C4F759DDCAE044F796ECB0
  suite: /

docker:
  url: https://download.docker.com/linux
  path: "{id}"
  key: "{id}/gpg"
  fingerprint: 9DC858229FC7DD38854AE2D88D81803C0EBFCD88
  suite: "{codename} stable"
