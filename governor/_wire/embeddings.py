"""OpenAI's embeddings, which are billed and say nothing."""

from governor._values.step import Usage
from governor._wire.api import Api, Body, Stream
from governor._wire.values import OutputLimit, Reply


class Embeddings(Api):
    def is_streamed(self, url: str, body: Body) -> bool:
        return False

    def output_limit(self, body: Body, asked: Usage) -> OutputLimit:
        return OutputLimit(choices=0)

    def stream(self, body: Body) -> Stream:
        return Stream()

    def said(self, response: object) -> Reply:
        return Reply()
