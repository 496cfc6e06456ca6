"""An OpenAI-compatible server on loopback, with known delays and faults to order.

A word is a token. It counts on from a list of numbers, and otherwise repeats what followed the
prompt's last words the first time, which is enough to find a needle.
"""

import json
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, islice, repeat

MODEL = "tiny"
CALL = {"name": "get_weather", "arguments": '{"city": "Paris"}'}


@dataclass
class Server:
    first_token_s: float = 0
    between_tokens_s: float = 0
    tokens_per_piece: int = 1
    context: int | None = 2048
    key: str | None = None
    faults: set[str] = field(default_factory=set)
    fails_every: int = 0
    """Of streams."""
    requests: list[dict] = field(default_factory=list)

    def __enter__(self):
        self._streams = count(1)
        self._http = Listener(("127.0.0.1", 0), Handler)
        self._http.standin = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()

    @property
    def streamed(self):
        return [request for request in self.requests if request.get("stream")]

    def fails_now(self):
        return self.fails_every and next(self._streams) % self.fails_every == 0

    def read(self, request):
        messages = request.get("messages", [{"content": request.get("prompt")}])
        words = " ".join(str(message["content"]) for message in messages).split()
        return words[-300:] if self.faults & {"truncates", "forgets"} else words, len(words)

    def tokens(self, words, request):
        if "nonsense" in self.faults:
            return repeat({"content": "!"})
        if "garbles-streams" in self.faults and request.get("stream"):
            return repeat({"content": "!"})
        if words[-1] == "Bye.":
            return []
        if "tools" in request and "raw-tool-call" in self.faults:
            return [{"content": f"<tool_call>{json.dumps(CALL)}"}]
        if "tools" in request:
            broken = request.get("stream") and "loses-arguments" in self.faults
            parts = [{"name": CALL["name"]}, *({"arguments": c} for c in CALL["arguments"])]
            calls = parts[:-3] if broken else parts
            return [{"tool_calls": [{"index": 0, "function": part}]} for part in calls]
        if "17" in words and "leaks-reasoning" in self.faults:
            return [{"content": "<think>Add.</think>"}, {"content": "42"}]
        if "17" in words:
            return [{"reasoning": "Add."}, {"content": "42"}]
        if words[-1] == "France?":
            return [{"content": "Paris."}]
        if words[-1] == "4,":
            return ({"content": f" {number},"} for number in count(5))
        earlier = (n for n in range(3, len(words)) if words[n - 3 : n] == words[-3:])
        # The line separator is a trap for a client that splits a stream at any line end.
        return repeat({"content": f" {next((words[n] for n in earlier), 'so')}\u2028"})


class Listener(ThreadingHTTPServer):
    request_queue_size = 256

    def handle_error(self, request, address):
        """Clients hang up."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server = self.server.standin
        name = "other" if "misnamed" in server.faults else MODEL
        if self.is_admitted():
            self.reply(200, {"data": [{"id": name, "max_model_len": server.context}]})

    def do_POST(self):
        server, self.began = self.server.standin, time.perf_counter()
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(request)
        faults, is_chat = server.faults, "messages" in request
        if not self.is_admitted():
            return
        if "embeds" in faults:
            vectors = {"data": [{"embedding": [1.0, 0.0]}, {"embedding": [0.0, 1.0]}]}
            self.reply(200 if "input" in request else 404, vectors)
        elif is_chat and "no-template" in faults:
            self.reply(400, {"error": "you must provide a chat template"})
        elif not is_chat and "only-chat" in faults:
            self.reply(404, {"error": "no such route"})
        elif "chat_template_kwargs" in request and "strict" in faults:
            self.reply(400, {"error": "no arguments for this tokenizer"})
        elif "ignore_eos" in request and "strict" in faults:
            self.reply(422, {"error": "unknown field"})
        elif request.get("stream") and server.fails_now():
            self.reply(500, {"error": "out of memory"})
        else:
            self.generate(server, request, is_chat)

    def generate(self, server, request, is_chat):
        words, given = server.read(request)
        if server.context and given + request["max_tokens"] > server.context:
            self.reply(400, {"error": "over the context"})
            return
        tokens = list(islice(server.tokens(words, request), request["max_tokens"]))
        read = given if "forgets" in server.faults else len(words)
        usage = {"prompt_tokens": read, "completion_tokens": len(tokens)}
        usage = None if "no-usage" in server.faults else usage

        def document(some, finish_reason):
            text = "".join(token.get("content", "") for token in some)
            message = {
                "content": text,
                "reasoning": "".join(token.get("reasoning", "") for token in some),
                "tool_calls": [call for token in some for call in token.get("tool_calls", ())],
            }
            part = "delta" if request.get("stream") else "message"
            choice = {part: message} if is_chat else {"text": text}
            return {"choices": [choice | {"finish_reason": finish_reason}]}

        if not request.get("stream"):
            self.reply(200, document(tokens, "stop") | {"usage": usage})
            return
        size = server.tokens_per_piece
        pieces = [document(tokens[n : n + size], None) for n in range(0, len(tokens), size)]
        why = "abort" if "aborts" in server.faults else "stop"
        self.stream(server, pieces, [document([], why), {"choices": [], "usage": usage}])

    def stream(self, server, pieces, ending):
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for number, piece in enumerate(pieces):
            due = self.began + server.first_token_s + number * server.between_tokens_s
            time.sleep(max(0, due - time.perf_counter()))
            self.event(piece)
            if number == 2 and self.breaks_off(server.faults):
                return
        for each in ending:
            self.event(each)
        self.chunk(b"data: [DONE]\r\n\r\n")
        self.chunk(b"")
        if "closes-late" in server.faults:
            self.rfile.readline()  # The start of the next request.
            self.close_connection = True

    def breaks_off(self, faults):
        if "error-event" in faults:
            self.event({"error": {"message": "the engine died"}})
        if "stalls" in faults:
            with suppress(OSError):
                for _ in range(3000):
                    self.chunk(b": keep-alive\n\n")
                    time.sleep(0.01)
        if faults & {"ends-early", "error-event"}:
            self.chunk(b"")
        self.close_connection = bool(faults & {"hangs-up", "ends-early", "error-event", "stalls"})
        return self.close_connection

    def is_admitted(self):
        key, given = self.server.standin.key, self.headers["Authorization"]
        if key and given != f"Bearer {key}":
            self.reply(401, {"error": f"{given} is wrong"})
            return False
        return True

    def event(self, document):
        self.chunk(f"data: {json.dumps(document, ensure_ascii=False)}\n\n".encode())

    def chunk(self, content):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(content), content))

    def reply(self, status, document):
        content = json.dumps(document).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *arguments):
        pass
