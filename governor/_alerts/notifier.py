"""Alerts as sentences, sent through Apprise to chat, mail and phones."""

from collections.abc import Callable
from functools import partial

from governor._alerts.events import Event, is_alert, sentence
from governor._alerts.outbox import NotDelivered, Outbox
from governor._display.links import link, run_path
from governor._display.text import printable
from governor._values.extras import require_extra
from governor._values.masking import Masker

# Chat services read mentions and links even in what Apprise sends as plain text.
_DEFUSED = {"<": "\u2039", ">": "\u203a", "@": "\uff20", "`": "'", "](": "] (", "://": ": //"}


class Notifier:
    """An `on_event` listener for one Apprise URL. `dashboard` is where its links lead."""

    def __init__(self, url: str, dashboard: str | Callable[[], str]) -> None:
        require_extra("alerts", "notify", "apprise")
        import apprise

        # Otherwise it sends from a thread pool, which takes no work once the program is ending.
        settings = apprise.AppriseAsset(async_mode=False, service_timeout=0)
        self._service = apprise.Apprise(asset=settings)
        if not self._service.add(url):
            raise ValueError(
                "notify takes an Apprise URL, such as slack://TokenA/TokenB/TokenC or "
                "mailto://user:password@example.com, and Apprise cannot read this one"
            )
        self._dashboard = dashboard  # a server knows its port only once it listens
        self._outbox = Outbox(f"the {url.partition(':')[0]}:// service")

    def __call__(self, event: Event) -> None:
        if is_alert(event):
            self._outbox.put(partial(self._send, event))

    def _send(self, event: Event) -> None:
        text = printable(Masker().text(sentence(event)))
        for markup, harmless in _DEFUSED.items():
            text = text.replace(markup, harmless)
        is_budget = event["event"] == "budget_alert"
        page = link("/budgets", key=event["key"]) if is_budget else run_path(event["run_id"])
        address = self._dashboard() if callable(self._dashboard) else self._dashboard
        body = f"{text}\n{address.rstrip('/')}{page}"
        kind = "failure" if event["event"] == "run_ended" else "warning"
        if not self._service.notify(body, "loop-governor", kind, body_format="text"):
            raise NotDelivered("Apprise could not send it")
