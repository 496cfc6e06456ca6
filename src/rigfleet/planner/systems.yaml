# The systems whose packages rigfleet manages, by ID and VERSION_ID of /etc/os-release.
#
# driver_packages: the first entry whose `from_branch` is reached applies. {branch} is replaced.
# docker: the distribution's own packages, where they are new enough for CDI. Elsewhere, Docker CE.
debian-12:
  codename: bookworm
  cuda_folder: debian12
  cuda_key: 3bf863cc.pub
  cuda_fingerprint: EB693B3035CD5710E231E123A4B469963BF863CC
  default_branch: 580
  headers: linux-headers-amd64
  driver_packages: &debian
    - from_branch: 0
      open: [nvidia-kernel-open-dkms, nvidia-driver-cuda, nvidia-persistenced]
      proprietary: [nvidia-kernel-dkms, nvidia-driver-cuda, nvidia-persistenced]

debian-13:
  codename: trixie
  cuda_folder: debian13
  cuda_key: 8793F200.pub
  cuda_fingerprint: 02182E60104FCDC26EAE1B8597A5D4CB8793F200
  default_branch: 595  # NVIDIA's repository for this release starts at 590.
  headers: linux-headers-amd64
  driver_packages: *debian
  docker: [docker.io, docker-cli]

ubuntu-22.04: &ubuntu
  codename: jammy
  cuda_folder: ubuntu2204
  cuda_key: 3bf863cc.pub
  cuda_fingerprint: EB693B3035CD5710E231E123A4B469963BF863CC
  default_branch: 580
  headers: linux-headers-generic
  driver_packages:
    - from_branch: 590
      open: [nvidia-dkms-open, libnvidia-compute, nvidia-persistenced]
      proprietary: [nvidia-dkms, libnvidia-compute, nvidia-persistenced]
    - from_branch: 0
      open: ["nvidia-dkms-{branch}-open", "libnvidia-compute-{branch}", nvidia-persistenced]
      proprietary: ["nvidia-dkms-{branch}", "libnvidia-compute-{branch}", nvidia-persistenced]

ubuntu-24.04:
  <<: *ubuntu
  codename: noble
  cuda_folder: ubuntu2404
