"""OpenAI Responses items: one turn for each unbroken series of the model's items."""

from governor._transcripts.conversation import Conversation
from governor._transcripts.fields import Record, result_of, role_of, string, text_of
from governor._transcripts.records import decode_or_keep


def recognises(item: Record) -> bool:
    kind = string(item, "type")
    return kind == "reasoning" or kind.endswith(("_call", "_call_output"))


def add(conversation: Conversation, item: Record) -> None:
    kind, call_id = string(item, "type"), string(item, "call_id") or string(item, "id")
    if kind.endswith("_call_output"):
        conversation.result(call_id, result_of(item.get("output")))
    elif kind.endswith("_call"):
        arguments = item.get("arguments", item.get("input", item.get("action")))
        name = string(item, "name") or kind.removesuffix("_call")
        conversation.continue_reply().call(name, decode_or_keep(arguments), call_id)
        if "output" in item:  # a tool that the provider ran within the same response
            conversation.result(call_id, item["output"], bool(item.get("error")))
            conversation.replying = True
    elif kind == "reasoning" or role_of(item) == "assistant":
        conversation.continue_reply().say(
            "" if kind == "reasoning" else text_of(item.get("content"))
        )
    elif role_of(item) == "user":
        conversation.user(text_of(item.get("content")))
