"""Names for things that are known by their content."""

import hashlib
import json
from typing import Any


def short_hash(value: Any) -> str:
    canonical = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:12]
