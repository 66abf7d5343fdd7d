from tests.stores.conftest import redis_installed, start_redis

__all__ = ["redis_installed", "start_redis"]
