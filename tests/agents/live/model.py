"""A model server that makes the tool calls that it is handed, in the formats of three vendors."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

USAGE = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}


def anthropic(key, name, arguments):
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if name:
        block = {"type": "tool_use", "id": f"toolu_{key}", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    message = {"id": f"msg_{key}", "type": "message", "role": "assistant", "model": "mock"}
    stop = {"stop_reason": "tool_use" if name else "end_turn"}
    yield {"type": "message_start", "message": message | {"content": [], "usage": USAGE}}
    yield {"type": "content_block_start", "index": 0, "content_block": block}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": stop, "usage": USAGE}
    yield {"type": "message_stop"}


def openai(key, name, arguments):
    call = {"call_id": f"call_{key}", "name": name}
    if not name:
        text = {"type": "output_text", "text": "Done."}
        item = {"type": "message", "role": "assistant", "content": [text]}
    elif isinstance(arguments, str):
        item = call | {"type": "custom_tool_call", "input": arguments}
    else:
        item = call | {"type": "function_call", "arguments": json.dumps(arguments)}
        if "/" in name:
            item["namespace"], item["name"] = name.split("/")
    item["id"] = f"item_{key}"
    response = {"id": f"resp_{key}", "status": "completed", "output": [item], "usage": USAGE}
    yield {"type": "response.created", "response": response | {"output": []}}
    yield {"type": "response.output_item.done", "output_index": 0, "item": item}
    yield {"type": "response.completed", "response": response}


def google(_key, name, arguments):
    part = {"functionCall": {"name": name, "args": arguments}} if name else {"text": "Done."}
    yield {"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}


VENDORS = {"/messages": anthropic, "/responses": openai, ":streamGenerateContent": google}


class Model:
    """Each request that offers tools gets the next of `calls`, or else ends the turn."""

    def __init__(self):
        self.calls = []
        self.requests = []
        self.turns = 0
        self.url = ""

    def next_call(self, request):
        is_for_title = "Do not answer the request" in json.dumps(request.get("input", ""))
        if is_for_title or not request.get("tools"):
            return "", None
        self.requests.append(request)
        if self.calls:
            return self.calls.pop(0)
        self.turns += 1
        return "", None

    @property
    def history(self):
        """The conversation as the model last saw it, as JSON."""
        last = self.requests[-1]
        return json.dumps(last.get("messages") or last.get("input") or last.get("contents"))


@contextmanager
def serving():
    model = Model()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            path = self.path.partition("?")[0]
            vendor = next((VENDORS[end] for end in VENDORS if path.endswith(end)), None)
            if vendor is None:
                return self.send_error(404)
            call = model.next_call(request)
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in vendor(len(model.requests), *call):
                label = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{label}data: {json.dumps(event)}\n\n".encode())
            return None

        def log_message(self, *_arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        model.url = f"http://127.0.0.1:{server.server_port}"
        yield model
        server.shutdown()
