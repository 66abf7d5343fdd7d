"""OpenAI's embeddings, which are billed and say nothing."""

from governor._wire.api import Api, Body, Stream
from governor._wire.values import Reply


class Embeddings(Api):
    def is_streamed(self, url: str, body: Body) -> bool:
        return False

    def stream(self, body: Body) -> Stream:
        return Stream()

    def said(self, response: object) -> Reply:
        return Reply()
