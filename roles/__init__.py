"""One role per thing put on a host. The planner decides; a role carries out its steps."""
