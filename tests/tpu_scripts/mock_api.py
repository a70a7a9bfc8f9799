"""`mock_api.py COMMAND...` runs the command while serving the pretend cloud on loopback, for the real gcloud."""

import base64
import email
import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

from cloud import ROLES, WORKERS, ApiError, Cloud, bucket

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


def described(bucket_name, name, text):
    digest = base64.b64encode(hashlib.md5(text.encode()).digest()).decode()
    link = f"{os.environ['MOCK_ADDRESS']}/storage/v1/b/{bucket_name}/o/{quote(name, safe='')}?alt=media"
    return {
        "mediaLink": link,
        "bucket": bucket_name,
        "name": name,
        "size": str(len(text.encode())),
        "generation": "1",
        "md5Hash": digest,
    }


def answer(cloud, method, path, query, body):
    name = re.sub("^/v2(alpha1)?/", "", path)
    done = {"name": f"{PARENT}/operations/op", "done": True}
    match method, name.removeprefix(PARENT).strip("/").split("/"):
        case "GET", ["storage", "v1", "b", bucket_name]:
            return bucket(bucket_name)
        case "GET", ["storage", "v1", "b", _, "iam"]:
            return cloud.policy("roles/storage.objectAdmin")
        case "GET", ["storage", "v1", "b", _, "o"]:
            return {}
        case "GET", [*_, "v1", "b", bucket_name, "o", file]:
            text = cloud.stored(f"{bucket_name}/{unquote(file)}")
            return text if query.get("alt") == ["media"] else described(bucket_name, unquote(file), text)
        case "POST", ["upload", "storage", "v1", "b", bucket_name, "o"]:
            if query["uploadType"] == ["multipart"]:
                head = f'Content-Type: multipart/related; boundary="{body.split()[0][2:]}"\n\n'
                fields, body = (part.get_payload() for part in email.message_from_string(head + body).get_payload())
                query["name"] = [json.loads(fields)["name"]]
            cloud.store(f"{bucket_name}/{query['name'][0]}", body)
            return described(bucket_name, query["name"][0], body)
        case "GET", ["computeMetadata", *_, "token"]:
            return {"access_token": "the-workers-own"}
        case "GET", ["v1", "projects", "p"]:
            return {"projectNumber": "7", "projectId": "p"}
        case "POST", ["v1", "projects", "p:getIamPolicy"]:
            return cloud.policy("roles/tpu.admin", "roles/compute.instanceAdmin.v1")
        case "GET", ["v1", "roles", role]:
            return {"name": f"roles/{role}", "includedPermissions": ROLES[f"roles/{role}"]}
        case "GET", ["compute", "v1", "projects", "p", "zones", _, "instances", _]:
            raise ApiError(404, "NOT_FOUND")
        case "GET", ["compute", "v1", "projects", "p"]:
            return {"name": "p", "commonInstanceMetadata": {}}
        case "POST", ["queuedResources"]:
            created = {"name": f"{name}/{query['queuedResourceId'][0]}"}
            cloud.create(json.loads(body) | created)
            return done | {"response": created}
        case "GET", ["queuedResources", _]:
            return cloud.describe()
        case "DELETE", ["queuedResources", _]:
            cloud.delete(query.get("force") in (["True"], ["true"]))
            return done | {"response": {}}
        case "GET", ["operations", "op"]:
            return done | {"response": {"name": f"{PARENT}/queuedResources/pod"}}
        case "GET", ["nodes", _]:
            endpoints = [{"ipAddress": f"127.0.0.{worker + 1}"} for worker in WORKERS]
            node = {"name": name, "id": "1", "apiVersion": "V2", "networkEndpoints": endpoints}
            return node | cloud.node()
        case "PATCH", ["nodes", _]:
            return done | {"response": {"name": name}}
        case "POST", ["nodes", action] if action.endswith(":getGuestAttributes"):
            host_key = {"queryValue": {"items": [{"key": "ssh-ed25519", "value": "abcdef"}]}}
            return {"guestAttributes": [host_key for _ in WORKERS]}
    raise ApiError(400, f"The mock has no {method} {path}")


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        try:
            code, reply = (
                200,
                answer(Cloud(os.environ["FAKE_CLOUD"]), self.command, url.path, parse_qs(url.query), body),
            )
        except ApiError as error:
            code, status = error.args
            reply = {"error": {"code": code, "status": status, "message": "Refused by the mock."}}
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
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
    os.environ["MOCK_ADDRESS"] = address = f"http://127.0.0.1:{server.server_port}"
    endpoints = {
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{address}/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{address}/compute/v1/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"{address}/storage/v1/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_CLOUDRESOURCEMANAGER": f"{address}/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_IAM": f"{address}/",
        "GCE_METADATA_HOST": address.removeprefix("http://"),
    }
    sys.exit(subprocess.call(sys.argv[1:], env=os.environ | GCLOUD_SETTINGS | endpoints))
