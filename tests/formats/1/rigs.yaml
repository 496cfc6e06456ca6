# Format 1, with its lock and a host's record. Never edit these: later versions must read them.
version: 1

defaults:
  ssh: {user: ops}
  driver: {nvidia: {branch: 580}}

groups:
  office: {reboot: allow}

hosts:
  pair: {address: pair.example, groups: [office]}

services:
  chat:
    hosts: [office]
    profile: qwen3.6-27b/dual
    tensor_parallel: auto
    context: 131072
    patches: none
    listen: 0.0.0.0
    api_key: {env: CHAT_API_KEY}
    args: {seed: 7, enable-chunked-prefill: false, limit-mm-per-prompt: {image: 0}}
    env: {EDITION: 1.10}

rollout: {batch: 25%, ready_timeout: 20m}
