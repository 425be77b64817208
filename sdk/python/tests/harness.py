"""The scripted model, an operator at the API, and a network that can fail."""

import html
import json
import os
import re
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

ROOT = Path(__file__).parents[3]
# Every scripted answer is 100 tokens in at $3 a million and 10 out at $15.
MICROS_PER_CALL = 450
# Only bounds a failure.
PATIENCE = 60


def say(text, **more):
    return {"Text": text, "Usage": {"input": 100, "output": 10}, **more}


def call(tool, /, **args):
    return say("", Calls=[{"name": tool, "args": json.dumps(args)}])


def together(*replies):
    return say("", Calls=[each for reply in replies for each in reply["Calls"]])


def in_background(work: Callable) -> Future:
    """Runs work in a thread that cannot keep a failed test from ending."""
    future = Future()

    def run():
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def eventually(get: Callable, unless: Future | None = None):
    deadline = time.monotonic() + PATIENCE
    while not (value := get()):
        if unless and unless.done():
            raise AssertionError(f"the program ended first, with {unless.result()!r}")
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def documented(heading: str, page: str = "python.md") -> list[str]:
    """The Python blocks of one section of a page under docs/."""
    section = (ROOT / "docs" / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    blocks = re.findall(r"```python\n(.*?)```", section, re.DOTALL)
    assert blocks
    return blocks


class Served:
    """An HTTP server on a free port. `answer` gives a status and a body, or None to drop the connection."""

    def __enter__(self):
        answer = self.answer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                if reply := answer(self, self.rfile.read(int(self.headers.get("Content-Length", 0)))):
                    self.send_response(reply[0])
                    self.send_header("Content-Type", "application/json")
                    self.send_header("Content-Length", str(len(reply[1])))
                    self.end_headers()
                    self.wfile.write(reply[1])

            do_GET = do_POST

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Request:
    """What a model was asked, whichever API carried it."""

    def __init__(self, raw):
        self.messages = raw["Messages"] or []
        self.tools = [tool["Name"] for tool in raw["Tools"] or []]
        self.text = "\n".join(message.get("text", "") for message in self.messages)
        self.turn = sum(message["role"] == "assistant" for message in self.messages)


class Model(Served):
    """Answers the simulated provider from `script`, a function of the Request."""

    def __init__(self):
        self.requests = []
        self.script = lambda _: say("Done.")
        # Rewrites each reply, for a framework that wants it in a form of its own.
        self.dialect = lambda _, reply: reply

    def turns(self, *replies):
        """Gives each conversation these replies in order, and then the last one for ever."""
        self.script = lambda request: replies[min(request.turn, len(replies) - 1)]

    def calls(self, *replies):
        """Gives these replies in order, whoever asks."""
        rest = iter(replies)
        self.script = lambda _: next(rest)

    @property
    def heard(self):
        return self.requests[-1].text

    def answer(self, _, body):
        request = Request(json.loads(body))
        self.requests.append(request)
        return 200, json.dumps(self.dialect(request, self.script(request))).encode()


class RawModel(Served):
    """Is the provider "raw". It answers with the Responses items in `items`, one a turn, and then says All done."""

    def __init__(self):
        self.items, self.requests = [], []

    @property
    def heard(self):
        return json.dumps(self.requests[-1]["input"][-1])

    def answer(self, _, body):
        self.requests.append(json.loads(body))
        name = uuid.uuid4().hex
        text = {"type": "output_text", "text": "All done.", "annotations": []}
        last = {"type": "message", "role": "assistant", "content": [text]}
        item = self.items.pop(0) | {"call_id": f"call_{name}"} if self.items else last
        usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
        usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
        output = [item | {"id": f"item_{name}", "status": "completed"}]
        response = {"id": f"resp_{name}", "object": "response", "status": "completed", "output": output, "usage": usage}
        return 200, json.dumps(response).encode()


class Relay(Served):
    """Stands between the adapter and the server. It can be `down`, or lose one answer for each path in `lose`."""

    def __init__(self):
        self.down, self.lose = False, []

    def answer(self, handler, body):
        if self.down:
            return None
        url = os.environ["DIZGIN_URL"] + handler.path
        response = _http.request(handler.command, url, content=body, headers=dict(handler.headers))
        if (endpoint := handler.path.partition("?")[0].rpartition("/")[2]) in self.lose:
            self.lose.remove(endpoint)
            return None
        return response.status_code, response.content


_http = httpx.Client(timeout=PATIENCE)


class Admin:
    def __init__(self):
        self._switches = []

    def _send(self, method, path, **options):
        headers = {"Authorization": "Bearer " + os.environ["TEST_ADMIN_KEY"]}
        response = _http.request(method, os.environ["DIZGIN_URL"] + path, headers=headers, **options)
        assert response.is_success, response.text
        return response

    def pasted(self, element):
        """The first code block of each kind, by its title, from that element of the connect page on."""
        page = self._send("GET", "/connect").text.split(f'id="{element}"')[1]
        blocks = re.findall(r">(Shell|Python)<.*?<code>(.*?)</code>", page, re.DOTALL)
        return {title: html.unescape(code) for title, code in reversed(blocks)}

    def get(self, path, **query):
        return self._send("GET", "/api/v1" + path, params=query).json()

    def post(self, path, **body):
        return self._send("POST", "/api/v1" + path, json=body).json()

    def run(self, run_id):
        return self.get(f"/runs/{run_id}")

    def runs(self, workflow):
        return self.get("/runs", workflow=workflow)["items"]

    def events(self, run_id, kind):
        return [event for event in self.get(f"/runs/{run_id}/events", limit=500)["items"] if event["type"] == kind]

    def edges(self, run_id):
        return [(event["edge"]["source"], event["edge"]["target"]) for event in self.events(run_id, "handoff")]

    def items(self, workflow):
        return [item for run in self.runs(workflow) for item in self.get("/reviews", run=run["id"])["items"]]

    def item(self, workflow, program=None):
        """Waits for the one open review item."""
        (item,) = eventually(lambda: self.items(workflow), unless=program)
        return item

    def effects(self, workflow):
        """The status of each write."""
        runs = self.runs(workflow)
        return [effect["status"] for run in runs for effect in self.get("/effects", run=run["id"])["items"]]

    def decide(self, item, action, **more):
        self.post(f"/reviews/{item['id']}/{action}", version=item["version"], reason="checked", **more)

    def switch(self, action, **scope):
        self._switches.append(self.post("/killswitches", action=action, reason="drill", **scope)["id"])

    def clean_up(self):
        """Lifts this test's switches."""
        while self._switches:
            self._send("DELETE", f"/api/v1/killswitches/{self._switches.pop()}")
