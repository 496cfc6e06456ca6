"""Read, validate and merge the manifest."""
