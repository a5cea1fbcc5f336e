"""Stand-ins for YARN's web servers, for faults and sizes that the real cluster cannot show."""

import http.server
import json
import threading
import urllib.parse
from xml.sax.saxutils import escape

NOT_FOUND = (404, {"RemoteException": {"exception": "NotFoundException", "message": "not found"}})


def app_id(number):
    return f"application_1700000000000_{number:04}"


def container_id(number, attempt=1, sequence=1):
    return f"container_1700000000000_{number:04}_{attempt:02}_{sequence:06}"


def write_site(directory, properties, name="yarn-site.xml"):
    rows = "".join(
        f"<property><name>{key}</name><value>{escape(str(value))}</value></property>\n"
        for key, value in properties.items()
    )
    directory.mkdir(parents=True, exist_ok=True)
    (directory / name).write_text(f"<configuration>\n{rows}</configuration>\n")
    return directory


class Server:
    """Answers from `route`, or with `fault` while that is set: (status, body), or "drop"."""

    def __init__(self, host):
        self.fault = None
        self.paths = []
        self.local = threading.local()
        owner = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                path = urllib.parse.urlsplit(self.path).path
                answer = owner.fault or owner.route(path)
                owner.paths.append(path)
                if answer == "drop":
                    return
                status, body = answer
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_POST(self):
                owner.local.posted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.do_GET()

            def log_message(self, *_):
                pass

        self._server = http.server.ThreadingHTTPServer((host, 0), Handler)
        self.host = host
        self.address = f"{host}:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    @property
    def posted(self):
        """The body of the request that is being answered."""
        return self.local.posted

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class NodeManager(Server):
    def __init__(self, host):
        self.id = f"{host}:45454"
        self.apps = {}
        self.hidden = False
        self.faults_by_app = {}
        super().__init__(host)

    def run(self, number, *containers):
        app = app_id(number)
        self.apps[app] = {"id": app, "user": "amy", "state": "RUNNING", "containerids": containers}

    def route(self, path):
        if path == "/ws/v1/node/info":
            return 200, {"nodeInfo": {"id": self.id, "nmStartupTime": 1000}}
        if path == "/ws/v1/node/apps":
            return 200, {"apps": {} if self.hidden else {"app": list(self.apps.values())}}
        last = path.rsplit("/", 1)[1]
        if last in self.faults_by_app:
            return self.faults_by_app[last]
        return (200, {"app": self.apps[last]}) if last in self.apps else NOT_FOUND


class ResourceManager(Server):
    def __init__(self):
        self.apps = {}
        self.services = {}
        self.nodes = {}
        self.placed = {}
        super().__init__("127.0.0.1")

    def register(self, host, **fields):
        """Lists an empty node, and returns its entry."""
        self.nodes[f"{host}:45454"] = {
            "id": f"{host}:45454",
            "nodeHostName": host,
            "rack": "/default-rack",
            "state": "RUNNING",
            "version": "3.4.2",
            "lastHealthUpdate": 1001,
            "numContainers": 0,
            "usedMemoryMB": 0,
            "usedVirtualCores": 0,
            "availMemoryMB": 8192,
            "totalResource": {"memory": 8192, "vCores": 8},
        } | fields
        return self.nodes[f"{host}:45454"]

    def run(self, number, node, attempt=1, port=7000, **fields):
        self.apps[app_id(number)] = {
            "id": app_id(number),
            "state": "RUNNING",
            "user": "amy",
            "startedTime": 1700000001000,
            "masterNodeId": node.id,
            "amRPCAddress": f"{node.host}:{port}",
            "amContainerLogs": f"/node/containerlogs/{container_id(number, attempt)}/amy",
        } | fields

    def route(self, path):
        last = path.rsplit("/", 1)[1]
        if path.startswith("/app/v1/services/"):
            answer = self.services[last]
            return answer() if callable(answer) else answer
        if last == "metrics":
            counts = ["appsPending", "appsRunning", "activeNodes", "decommissioningNodes", "totalMB"]
            return 200, {"clusterMetrics": dict.fromkeys([*counts, "totalVirtualCores"], 0)}
        if last == "apps":
            return 200, {"apps": {"app": list(self.apps.values())}}
        if last == "containers":
            placed = self.placed.get(path.split("/")[5], [])
            return 200, {"container": [{"containerId": id, "assignedNodeId": node} for id, node in placed]}
        if last == "nodes":
            return 200, {"nodes": {"node": list(self.nodes.values())}}
        if last == "resource":
            size = self.posted["resource"]
            self.nodes[path.split("/")[-2]] |= {"totalResource": size, "availMemoryMB": size["memory"]}
            return 200, {}
        if last in self.nodes:
            return 200, {"node": self.nodes[last]}
        return (200, {"app": self.apps[last]}) if last in self.apps else NOT_FOUND
