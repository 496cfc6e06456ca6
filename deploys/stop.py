"""What `rigfleet stop` runs: free the cards, until `rigfleet start`."""

from rigfleet.roles import base
from rigfleet.rollout import goals
from rigfleet.rollout.operations import plan, stage, switch

plan(goals.stop)
stage(base.ROLE)
switch()
