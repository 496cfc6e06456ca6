"""Names to pins, and secrets to their values. All of it happens on the controller."""
