"""Images wherever Label Studio keeps them, and a Label Studio behind a proxy."""

import io
import itertools
import struct
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import httpx
import pytest
from moto.server import ThreadedMotoServer
from PIL import Image

from tests.label_studio.harness import Person, new_project, serving, until
from tests.label_studio.samples import choices, labelled, result, stripes

CONFIG = f'<View><Image name="text" value="$image"/>{choices(["up", "flat"])}</View>'
PICTURES = {f"{'up' if at % 2 else 'flat'}-{at}.png": stripes(at % 2, at) for at in range(50)}


def answer(data):
    return result("choices", ["up" if "up-" in data["image"] else "flat"])


def with_odd_exif():
    """A JPEG that lies on its side, and gives a text where its resolution's unit should be."""
    tags = struct.pack("<HHI4s", 0x0112, 3, 1, b"\6") + struct.pack("<HHI4s", 0x0128, 2, 4, b"abc")
    picture = Image.open(io.BytesIO(stripes(False, 0)))
    picture.save(content := io.BytesIO(), "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\2\0" + tags + bytes(4))
    return content.getvalue()


def add_local_storage(owner, folder, files):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    storage = {"project": owner.id, "path": str(folder), "use_blob_urls": True}
    return owner.api.request("POST", "storages/localfiles/", storage)["id"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_images_on_a_stock_server_past_token_expiry_and_an_outage(stock_studio, tmp_path):
    # It writes its own address, 127.0.0.1, into the tasks.
    owner = new_project(f"http://localhost:{stock_studio.port}", stock_studio.personal_token, CONFIG, [])
    odd = {"up-exif.jpg": with_odd_exif(), "broken.png": b"not an image", "cut.png": stripes(True, 0)[:300]}
    storage = add_local_storage(owner, stock_studio.folder / "files" / "images", PICTURES | odd)
    owner.api.request("POST", f"storages/localfiles/{storage}/sync")
    named = {task["data"]["image"].rpartition("/")[2]: task for task in owner.api.tasks("id,data")}
    assert named["cut.png"]["data"]["image"].startswith(stock_studio.url)

    def upload(name, content):
        url = f"{owner.api.url}/api/projects/{owner.id}/import"
        owner.api.send(
            owner.api.http.build_request("POST", url, files={name: (name, content)})
        ).raise_for_status()

    with serving(owner, image_encoder="pixels", batch_size=4) as served:
        status = served.trained_on(0)
        first_access_token = served.backend.api.authorization()
        assert "ML_BLOCK_LOCAL_IP" in status["connection"]["why_not"]
        assert {one["task"] for one in status["problems"]} == {
            named[name]["id"] for name in ("broken.png", "cut.png")
        }
        assert not owner.api.request("GET", "ml/", project=owner.id)
        for done in (4, 8):
            order = [one["task"] for one in owner.queue()[:4]]
            assert [task["id"] for task in owner.label(4, answer)] == order
            served.trained_on(done)

        stock_studio.stop()
        until(lambda: (served.status()["last_error"] or {}).get("ongoing"))
        assert "does not answer" in served.status()["last_error"]["message"]
        stock_studio.start()
        stock_studio.wait()

        tasks = owner.label(4, answer)
        assert all(task["predictions"][0]["result"] in ([], answer(task["data"])) for task in tasks)
        upload("up-new.jpg", stripes(True, 99, "JPEG"))
        status = served.when(
            lambda status: (status["tasks"]["encoded"], status["tasks"]["trained_on"]) == (52, 12)
        )
        assert not status["last_error"]["ongoing"]
        assert served.backend.api.authorization() != first_access_token
        assert served.http.get(f"/thumbnail/{tasks[0]['id']}").headers["content-type"] == "image/jpeg"
    rows, output = owner.export(tmp_path)
    assert (
        rows[named["up-exif.jpg"]["id"]]["source"] != "none"
        and rows[named["cut.png"]["id"]]["source"] == "none"
    )
    assert "2 task(s) cannot be read" in output and owner.api.link(named["cut.png"]["id"]) in output


@pytest.fixture
def proxy(stock_studio):
    """Serves Label Studio under /studio. Every fourth request meets a fault, but never twice running."""
    faults, lock = (
        itertools.cycle([502, 429, "502 after", 503, 504, "cut", 502, "502 after"]),
        threading.Lock(),
    )

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked = (self.command, self.path, body)
            with lock:
                earlier = [fault for other, fault, _ in server.log if other == asked]
                is_due = len(server.log) % 4 == 3 and not any(earlier[-1:])
                is_first_import = "/import/predictions" in self.path and not server.imports
                server.imports += is_first_import
                fault = "502 after" if is_first_import else next(faults) if is_due else None
                server.log.append((asked, fault, time.monotonic()))
            if not self.path.startswith("/studio/"):
                return self.reply(404)
            if fault == "cut":
                return None
            if isinstance(fault, int):
                return self.reply(fault, {"Retry-After": "1"} if fault == 429 else {})
            headers = {
                name: self.headers[name] for name in ("Authorization", "Content-Type") if name in self.headers
            }
            url = stock_studio.url + self.path.removeprefix("/studio")
            reply = upstream.request(self.command, url, content=body, headers=headers)
            return self.reply(502) if fault else self.reply(reply.status_code, {}, reply.content)

        do_GET = do_POST = do_PATCH = do_DELETE = relay

        def reply(self, status, headers=(), body=b""):
            self.send_response(status)
            for name, value in dict(headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    upstream = httpx.Client(trust_env=False, timeout=90, headers={"Connection": "close"})
    with upstream, ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.log, server.imports, server.url = [], 0, f"http://127.0.0.1:{server.server_port}/studio"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def test_behind_a_faltering_proxy_under_a_sub_path_with_a_personal_token(stock_studio, proxy, tmp_path):
    config = CONFIG.replace("$image", "/data/local-files/?d=photos/$image")
    tasks = [{"image": name} for name in PICTURES][:30]
    owner = new_project(
        stock_studio.url, stock_studio.personal_token, config, labelled(tasks[:8], answer) + tasks[8:]
    )
    add_local_storage(owner, stock_studio.folder / "files" / "photos", PICTURES)
    behind = Person(proxy.url, owner.token, owner.id)
    with serving(behind, image_encoder="pixels", batch_size=4, poll=2) as served:
        assert served.trained_on(8)["tasks"]["encoded"] == 30
        owner.label(4, answer)
        assert not served.trained_on(12)["problems"]
    assert "0 of 10 sampled" in behind.run("audit", "--size", 10)
    rows, _ = behind.export(tmp_path)
    assert all(result("choices", [row["label"]]) == answer(row) for row in rows.values())
    behind.run("detach", "--now")
    assert not owner.predictions() and not owner.miscounted()
    assert owner.settings()["sampling"] == "Sequential sampling"

    assert all(path.startswith("/studio/") for (_, path, _), *_ in proxy.log)
    assert (
        sum("/token/refresh/" in path for (_, path, _), *_ in proxy.log) > 4
    )  # once for each client, and renewals
    assert Counter(fault for _, fault, _ in proxy.log).keys() == {
        None,
        429,
        502,
        "502 after",
        503,
        504,
        "cut",
    }
    assert any(fault for (_, path, _), fault, _ in proxy.log if "local-files" in path)
    for at, (asked, fault, when) in enumerate(proxy.log):
        if fault == 429 and "/token/" not in asked[1]:  # several threads may ask for a token at once
            assert next(later for again, _, later in proxy.log[at + 1 :] if again == asked) >= when + 1


@pytest.fixture(scope="module")
def bucket():
    """The settings of a storage on an S3 server of the test's own."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    login = {"aws_access_key_id": "test", "aws_secret_access_key": "test", "region_name": "us-east-1"}
    client = boto3.client("s3", endpoint_url=endpoint, **login)
    client.create_bucket(Bucket="photos")
    for name, content in list(PICTURES.items())[:24]:
        client.put_object(Bucket="photos", Key=f"März 1/{name}", Body=content, ContentType="image/png")
    yield login | {"s3_endpoint": endpoint, "bucket": "photos", "use_blob_urls": True, "recursive_scan": True}
    server.stop()


@pytest.mark.parametrize("presign", [True, False], ids=["redirected", "proxied"])
def test_images_in_a_private_s3_bucket(presign, project, bucket, tmp_path):
    owner = project(CONFIG, [])
    storage = owner.api.request("POST", "storages/s3/", bucket | {"project": owner.id, "presign": presign})
    owner.api.request("POST", f"storages/s3/{storage['id']}/sync")
    tasks = list(owner.api.tasks("id,data"))
    assert len(tasks) == 24 and all(task["data"]["image"].startswith("s3://") for task in tasks)
    for task in tasks[::3]:
        owner.submit(task, answer(task["data"]))
    missing, direct = owner.add(
        [{"image": "s3://photos/gone.png"}, {"image": f"{bucket['s3_endpoint']}/photos/a"}]
    )
    with serving(owner, image_encoder="pixels") as served:
        status = served.trained_on(8)
        assert served.http.get(f"/thumbnail/{tasks[0]['id']}").is_success
    problems = {one["task"]: one["reason"] for one in status["problems"]}
    assert problems.keys() == {missing, direct} and "--allow-private-urls" in problems[direct]
    rows, _ = owner.export(tmp_path)
    assert all(result("choices", [rows[task["id"]]["label"]]) == answer(task["data"]) for task in tasks)
