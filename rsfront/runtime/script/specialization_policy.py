"""The time-based policy that decides when to compile a specialized variant of a kernel.

A key is specialized once its launches have taken about as long as a compilation would. The threshold doubles
with each variant, so a global that keeps changing causes only a few compilations. Specialization changes no
result, except for what C leaves unspecified: NaN payloads, and which of two zeros is the lesser.
"""

from collections import defaultdict
from collections.abc import Hashable

THRESHOLD_SECONDS = 0.2
MIN_TIMED_SECONDS = 0.0005  # shorter launches gain more from a cached plan, which is untimed
MAX_VARIANTS = 8
_MAX_TIMED_KEYS = 256


class LaunchProfile:
    """Launch times by specialization key: the values of specializable globals, or argument strides."""

    def __init__(self) -> None:
        self.variants: set[Hashable] = set()
        self._seconds: dict[Hashable, float] = defaultdict(float)

    def select_variant(self, key: Hashable) -> bool:
        """Registers `key` once its launch time reaches the threshold. Returns whether it is registered."""
        count = len(self.variants)
        if count < MAX_VARIANTS and self._seconds.get(key, 0) >= THRESHOLD_SECONDS * (1 << count):
            self.variants.add(key)
        return key in self.variants

    def record_time(self, key: Hashable, seconds: float) -> None:
        """Adds the duration of a launch of the unspecialized code."""
        if len(self._seconds) > _MAX_TIMED_KEYS:
            self._seconds.clear()
        self._seconds[key] += seconds

    def is_worth_timing(self, seconds: float) -> bool:
        """Whether a launch of this duration should stay on the timed path instead of being cached."""
        return seconds >= MIN_TIMED_SECONDS and len(self.variants) < MAX_VARIANTS
