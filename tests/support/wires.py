"""The three APIs as their makers document them: replies as events, and requests in one shape for checking."""

import json

OPENING = {"chat": 1, "responses": 1, "anthropic": 3}
"""How many events of a plain reply come before its end begins."""


def event(data):
    named = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    return f"{named}data: {data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}\n\n".encode(
        errors="backslashreplace"
    )


def pieces(text, count):
    size = max(1, -(-len(text) // count))
    return [text[start : start + size] for start in range(0, len(text), size)]


def chat(step, calls, usage):
    deltas = [{"reasoning_content": piece} for piece in pieces(step.reasoning, step.pieces)]
    deltas += [{"content": piece} for piece in pieces(step.text, step.pieces)]
    for index, (call_id, name, arguments) in enumerate(calls):
        deltas.append({"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": {"name": name}}]})
        deltas += [
            {"tool_calls": [{"index": index, "function": {"arguments": piece}}]}
            for piece in pieces(arguments, step.pieces)
        ]
    finish = "tool_calls" if calls and step.finish == "stop" else step.finish
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas] + [
        {"choices": [{"delta": {}, "finish_reason": finish}]}
    ]
    if usage:
        counts = {"prompt_tokens": usage["input"], "completion_tokens": usage["output"]}
        events.append({"choices": [], "usage": counts | {"prompt_tokens_details": {"cached_tokens": usage["cached"]}}})
    return [*events, "[DONE]"]


def responses(step, calls, usage):
    events = [
        {"type": "response.reasoning_summary_text.delta", "delta": piece}
        for piece in pieces(step.reasoning, step.pieces)
    ]
    if step.reasoning:
        item = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": f"sealed:{step.reasoning}"}
        events.append({"type": "response.output_item.done", "output_index": 0, "item": item})
    events += [{"type": "response.output_text.delta", "delta": piece} for piece in pieces(step.text, step.pieces)]
    if step.text:
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": step.text}]}
        events.append({"type": "response.output_item.done", "output_index": 1, "item": item})
    for index, (call_id, name, arguments) in enumerate(calls, 2):
        item, at = (
            {"type": "function_call", "id": f"fc_{index}", "call_id": call_id, "name": name},
            {"output_index": index},
        )
        events.append({"type": "response.output_item.added", "item": item | {"arguments": ""}, **at})
        events += [
            {"type": "response.function_call_arguments.delta", "delta": piece, **at}
            for piece in pieces(arguments, step.pieces)
        ]
        events.append({"type": "response.output_item.done", "item": item | {"arguments": arguments}, **at})
    counts = usage and {
        "input_tokens": usage["input"],
        "output_tokens": usage["output"],
        "total_tokens": usage["input"] + usage["output"],
        "input_tokens_details": {"cached_tokens": usage["cached"]},
    }
    cut = step.finish == "length"
    response = {"id": "resp_1", "usage": counts, "incomplete_details": {"reason": "max_output_tokens"} if cut else None}
    return [*events, {"type": "response.incomplete" if cut else "response.completed", "response": response}]


def anthropic(step, calls, usage):
    blocks = []
    if step.reasoning:
        thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(step.reasoning, step.pieces)]
        blocks.append(
            (
                {"type": "thinking", "thinking": ""},
                [*thoughts, {"type": "signature_delta", "signature": f"signed:{step.reasoning}"}],
            )
        )
    if step.text:
        blocks.append(
            (
                {"type": "text", "text": ""},
                [{"type": "text_delta", "text": piece} for piece in pieces(step.text, step.pieces)],
            )
        )
    for call_id, name, arguments in calls:
        parts = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(arguments, step.pieces)]
        blocks.append(({"type": "tool_use", "id": call_id, "name": name, "input": {}}, parts))
    counts = usage and {"input_tokens": usage["input"] - usage["cached"], "cache_read_input_tokens": usage["cached"]}
    events = [{"type": "message_start", "message": {"usage": counts}}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    reason = "max_tokens" if step.finish == "length" else "tool_use" if calls else "end_turn"
    ending = {
        "type": "message_delta",
        "delta": {"stop_reason": reason},
        "usage": usage and {"output_tokens": usage["output"]},
    }
    return [*events, ending, {"type": "message_stop"}]


EVENTS = {"chat": chat, "responses": responses, "anthropic": anthropic}


def text_of(message):
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    return text + "".join(call["function"]["arguments"] for call in message.get("tool_calls", ()))


def as_chat(api, body):
    if api == "chat":
        return body["messages"]
    messages = [{"role": "system", "content": body.get("instructions") or body.get("system")}]

    def add_call(call_id, name, arguments):
        if messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant"})
        messages[-1].setdefault("tool_calls", []).append(
            {"id": call_id, "function": {"name": name, "arguments": arguments}}
        )

    for item in body["input"] if api == "responses" else ():
        if item.get("type") == "function_call":
            add_call(item["call_id"], item["name"], item["arguments"])
        elif item.get("type") == "function_call_output":
            messages.append({"role": "tool", "tool_call_id": item["call_id"], "content": item["output"]})
        elif "role" in item:
            messages.append(dict(item))
    for message in body["messages"] if api == "anthropic" else ():
        for block in message["content"]:
            if block["type"] == "tool_use":
                add_call(block["id"], block["name"], json.dumps(block["input"]))
            elif block["type"] == "tool_result":
                messages.append({"role": "tool", "tool_call_id": block["tool_use_id"], "content": block["content"]})
            elif block["type"] in ("text", "image"):
                messages.append({"role": message["role"], "content": [block]})
    return messages
