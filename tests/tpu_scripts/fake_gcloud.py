"""Answers stubs/gcloud from the pretend cloud. The real gcloud takes a second for each command."""

import itertools
import socketserver
import threading

from tests.tpu_scripts.cloud import ApiError, bucket


def describe(cloud):
    request = cloud.describe()
    state, node = request["state"], request["tpu"]["nodeSpec"][0]["node"]
    labels = node.get("labels", {})
    reason = state["failedData"]["error"]["message"] if "failedData" in state else ""
    fields = state["state"], state.get("stateInitiator"), labels.get("created-by"), node["acceleratorType"]
    return "|".join(field or "" for field in (*fields, labels.get("capacity"), labels.get("owner"), reason))


def answer(cloud, arguments):
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    match [word for word in arguments if not word.startswith("--")]:
        case ["config", "get-value", "project"]:
            return "p"
        case ["config", "get-value", "account"]:
            return "".join(cloud.lines("account")) or "ann@example.com"
        case ["storage", "buckets", "describe", url]:
            found = bucket(url.removeprefix("gs://"))
            return " ".join([found["location"], *found.get("customPlacementConfig", {}).get("dataLocations", [])])
        case ["compute", "tpus", "queued-resources", "create", _]:
            labels = dict(label.split("=") for label in flags["labels"].split(","))
            node = {"acceleratorType": flags["accelerator-type"], "labels": labels}
            cloud.create({"tpu": {"nodeSpec": [{"node": node}]}})
            return "Created."
        case ["compute", "tpus", "queued-resources", "describe", _]:
            return describe(cloud)
        case ["compute", "tpus", "queued-resources", "delete", _]:
            cloud.delete("force" in flags)
            return "Deleted."
        case ["compute", "tpus", "tpu-vm", "describe", _]:
            return cloud.node_state()
    raise ApiError(400, f"Unknown command: {arguments}")


def serve(cloud):
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            arguments = list(itertools.takewhile(bool, (line.decode()[:-1] for line in self.rfile)))
            try:
                reply = answer(cloud, arguments)
            except ApiError as error:
                reply = f"ERROR: {error.args[1]}"
            self.wfile.write(f"{reply}\n".encode())

    server = socketserver.TCPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    return server
