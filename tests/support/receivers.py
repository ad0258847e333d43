"""Log receivers on loopback, which can be stopped and started again on the same port."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest


class OtlpReceiver:
    """OTLP over HTTP, decoded with OpenTelemetry's own messages."""

    def __init__(self):
        self.port, self.status = 0, 200
        self.records, self.requests = [], []

    @property
    def address(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def numbers(self):
        return [attributes(record)["ecluse.number"].int_value for record in self.records]

    def __enter__(self):
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                receiver.requests.append((self.path, self.headers))
                for resource in ExportLogsServiceRequest.FromString(body).resource_logs:
                    for scope in resource.scope_logs if receiver.status == 200 else ():
                        receiver.records += scope.log_records
                self.send_response(receiver.status)
                self.send_header("Content-Length", "0")
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.01,)).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()


def attributes(record):
    return {each.key: each.value for each in record.attributes}
