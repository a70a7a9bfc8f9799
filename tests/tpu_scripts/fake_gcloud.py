"""Answers stubs/gcloud from the pretend cloud. The real gcloud takes a second for each command."""

import itertools
import json
import socketserver
import threading
from pathlib import Path

from tests.tpu_scripts.cloud import ROLES, ApiError, bucket


def answer(cloud, arguments):
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    labels = dict(label.split("=") for label in flags.get("labels", "").split(",") if label)
    match [word for word in arguments if not word.startswith("--")]:
        case ["config", "get-value", "project"]:
            return "p"
        case ["config", "get-value", "account"]:
            return "".join(cloud.lines("account")) or "ann@example.com"
        case ["version"]:
            return {"core": "1"} | ({} if cloud.has("no-alpha") else {"alpha": "1"})
        case ["auth", "print-access-token"]:
            return "made-up-token"
        case ["projects", "describe", _]:
            return {"projectNumber": "7"}
        case ["projects", "get-iam-policy", _]:
            return cloud.policy("roles/tpu.admin", "roles/compute.instanceAdmin.v1")
        case ["storage", "buckets", "get-iam-policy", _]:
            return cloud.policy("roles/storage.objectAdmin")
        case ["iam", "service-accounts", "get-iam-policy", _]:
            return cloud.policy("roles/iam.serviceAccountUser")
        case ["iam", "roles", "describe", role]:
            return {"includedPermissions": ROLES[role]}
        case ["storage", "buckets", "describe", url]:
            return bucket(url.removeprefix("gs://"))
        case ["storage", "cat", url]:
            return cloud.stored(url)
        case ["storage", "cp", file, url]:
            return cloud.store(url, Path(file).read_text())
        case [*_, "tpus", "queued-resources", "create", _]:
            node = {"acceleratorType": flags["accelerator-type"], "labels": labels}
            return cloud.create({"tpu": {"nodeSpec": [{"node": node}]}})
        case ["compute", "tpus", "queued-resources", "describe", _]:
            return cloud.describe()
        case ["compute", "tpus", "queued-resources", "delete", _]:
            return cloud.delete("force" in flags)
        case ["compute", "tpus", "tpu-vm", "describe", _]:
            return cloud.node()
        case ["compute", "instances", "create", _]:
            (cloud.folder / "vm-home").mkdir()
            return cloud.write("vm", json.dumps({"labels": labels}))
        case ["compute", "instances", verb, _]:
            if not cloud.has("vm"):
                raise ApiError(404, "NOT_FOUND")
            return cloud.remove("vm") if verb == "delete" else cloud.lines("vm")[0]
    raise ApiError(400, f"Unknown command: {arguments}")


def serve(cloud):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            arguments = list(itertools.takewhile(bool, (line.decode()[:-1] for line in self.rfile)))
            try:
                reply = answer(cloud, arguments)
            except ApiError as error:
                reply = f"ERROR: (gcloud.fake) {error.args[1]}"
            self.wfile.write(f"{reply if isinstance(reply, str) else json.dumps(reply)}\n".encode())

    server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    return server
