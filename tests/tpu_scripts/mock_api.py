"""`mock_api.py COMMAND...` runs the command while serving the pretend cloud on loopback, for the real gcloud."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cloud import WORKERS, ApiError, Cloud, bucket

GCLOUD_SETTINGS = {
    "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
    "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
    "CLOUDSDK_METRICS_ENVIRONMENT": "test",
    "CLOUDSDK_CORE_PROJECT": "p",
    "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "1",
}
PARENT = "projects/p/locations/us-east5-b"


def answer(cloud, method, path, query, body):
    name = path.removeprefix("/v2/")
    done = {"name": f"{PARENT}/operations/op", "done": True}
    match method, name.removeprefix(PARENT).strip("/").split("/"):
        case "GET", ["storage", "v1", "b", bucket_name]:
            return bucket(bucket_name)
        case "GET", ["compute", "v1", "projects", "p"]:
            return {"name": "p", "commonInstanceMetadata": {}}
        case "POST", ["queuedResources"]:
            created = {"name": f"{name}/{query['queuedResourceId'][0]}"}
            cloud.create(body | created)
            return done | {"response": created}
        case "GET", ["queuedResources", _]:
            return cloud.describe()
        case "DELETE", ["queuedResources", _]:
            cloud.delete(query.get("force") == ["True"])
            return done | {"response": {}}
        case "GET", ["operations", "op"]:
            return done | {"response": {"name": f"{PARENT}/queuedResources/pod"}}
        case "GET", ["nodes", _]:
            endpoints = [{"ipAddress": f"127.0.0.{worker + 1}"} for worker in WORKERS]
            node = {"name": name, "id": "1", "apiVersion": "V2", "networkEndpoints": endpoints}
            return node | {"state": cloud.node_state()}
        case "PATCH", ["nodes", _]:
            return done | {"response": {"name": name}}
        case "POST", ["nodes", action] if action.endswith(":getGuestAttributes"):
            host_key = {"queryValue": {"items": [{"key": "ssh-ed25519", "value": "abcdef"}]}}
            return {"guestAttributes": [host_key for _ in WORKERS]}
    raise ApiError(400, f"The mock has no {method} {path}")


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        try:
            code, reply = (
                200,
                answer(Cloud(os.environ["FAKE_CLOUD"]), self.command, url.path, parse_qs(url.query), body),
            )
        except ApiError as error:
            code, status = error.args
            reply = {"error": {"code": code, "status": status, "message": "Refused by the mock."}}
        data = json.dumps(reply).encode()
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = do_DELETE = respond

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    endpoints = {
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{address}/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{address}/compute/v1/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"{address}/storage/v1/",
    }
    sys.exit(subprocess.call(sys.argv[1:], env=os.environ | GCLOUD_SETTINGS | endpoints))
