"""Stands between followers and their leader, to count and to damage what the leader sends."""

import http.client
import http.server
import threading


class Proxy:
    """`change` gets each reply's path and body, and returns the body to send."""

    def __init__(self, host, port):
        self.change, self.replies = lambda _, body: body, []
        proxy = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                leader = http.client.HTTPConnection(host, port)
                sent = self.rfile.read(int(self.headers["Content-Length"] or 0))
                leader.request(self.command, self.path, sent, dict(self.headers))
                reply = leader.getresponse()
                body = proxy.change(self.path, reply.read())
                leader.close()
                proxy.replies.append((self.path, len(body)))
                self.send_response(reply.status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer((host, 0), Handler)
        # Either side may hang up on a waiting request.
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()
