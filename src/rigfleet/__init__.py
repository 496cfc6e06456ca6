"""Declarative provisioning of tensor-parallel LLM servers. Only `rigfleet.api` is public."""
