import re
from html import unescape

import pytest
from aiohttp import web
from aiohttp.test_utils import TestClient, TestServer
from yarl import URL

from governor._dashboard.routes import Dashboard
from tests.alerts.conftest import receiver  # noqa: F401
from tests.cli.conftest import here  # noqa: F401

TOKEN = "zq7-admin"
BEARER = {"authorization": f"Bearer {TOKEN}"}
HOSTILE = "<script>alert(1)</script>\"'><img src=x onerror=alert(1)>{{7*7}}/?#%2F\u202e\x1b\ud800"


@pytest.fixture
def store(tmp_path):
    return f"sqlite:///{tmp_path}/store.db"


@pytest.fixture
def dashboard(store, monkeypatch):
    monkeypatch.setenv("GOVERNOR_ADMIN_TOKEN", TOKEN)
    return Dashboard(store)


@pytest.fixture
async def stranger(dashboard):
    dashboard.mount(app := web.Application())
    async with TestClient(TestServer(app)) as client:
        yield client


@pytest.fixture
def program(stranger):
    stranger.session.headers.update(BEARER)
    return stranger


@pytest.fixture
async def person(stranger):
    await stranger.post("/login", data={"token": TOKEN})
    return stranger


async def read(client, path):
    return await (await client.get(path)).text()


async def press(client, page, button, **typed):
    """Send the form that holds this button, as a browser would."""
    forms = re.findall(r'(?s)<form[^>]* action="([^"]*)"(.*?)</form>', page)
    action, form = next((action, form) for action, form in forms if button in form)
    fields = re.findall(r'name="(\w+)"[^>]* value="([^"]*)"', form)
    sent = {name: unescape(value) for name, value in fields if name != "clear"}
    return await client.post(URL(unescape(action), encoded=True), data=sent | typed)
