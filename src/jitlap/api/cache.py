"""Shows and empties the bundle cache."""

from jitlap.bundle.cache import Cache
from jitlap.record.base import Record


class CacheUsage(Record):
    folder: str
    bundles: int
    size: int
    limit: int


def cache_usage(*, clear: bool = False) -> CacheUsage:
    """What the cache holds. `clear` first removes every bundle that no running jitlap is using."""
    cache = Cache.from_environment()
    if clear:
        cache.trim(0)
    sizes = cache.sizes()
    return CacheUsage(folder=str(cache.root), bundles=len(sizes), size=sum(sizes.values()), limit=cache.limit)
