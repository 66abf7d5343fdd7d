from tests.cli.conftest import here, inline  # noqa: F401
from tests.stores.conftest import (  # noqa: F401
    durable_url,
    redis_installed,
    redis_server,
    shared_redis,
)
