"""Headless Chromium, driven through its DevTools protocol over a pipe. It opens only files."""

import json
import os
import select
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Optional

from harness import TIMEOUT_S, end_group

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--hide-scrollbars",
         "--disable-dev-shm-usage", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
         "--remote-debugging-pipe"]


def find_chromium() -> Optional[str]:
    names = [os.environ.get("MLX5TRACE_CHROMIUM"), "chromium", "chromium-browser", "google-chrome"]
    return next(filter(None, map(shutil.which, filter(None, names))), None)


class Chromium:
    """One tab. `requests` holds the address of everything that the last page asked for."""

    def __init__(self) -> None:
        self.profile = tempfile.mkdtemp(prefix="mlx5trace-chromium-")
        # It refuses to run as root inside its sandbox. It reads descriptor 3 and writes to 4.
        unconfined = ["--no-sandbox"] if os.geteuid() == 0 else []
        self.process = subprocess.Popen(
            ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", str(find_chromium()),
             *FLAGS, *unconfined, f"--user-data-dir={self.profile}", "about:blank"],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, bufsize=0,
            env={**os.environ, "TMPDIR": self.profile}, start_new_session=True)
        self.unread = b""
        self.calls = 0
        self.session: dict[str, str] = {}
        self.requests: list[str] = []
        self.loaded = False
        try:
            tab = self.call("Target.createTarget", url="about:blank")
            self.session = self.call("Target.attachToTarget", **tab, flatten=True)
            self.call("Page.enable")
            self.call("Network.enable")
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        end_group(self.process)
        shutil.rmtree(self.profile, ignore_errors=True)

    def receive(self) -> dict[str, Any]:
        while b"\0" not in self.unread:
            ready = select.select([self.process.stdout], [], [], TIMEOUT_S)[0]
            more = os.read(ready[0].fileno(), 1 << 20) if ready else b""
            if not more:
                raise RuntimeError("Chromium ended, or does not answer")
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        self.loaded |= message.get("method") == "Page.loadEventFired"
        if message.get("method") == "Network.requestWillBeSent":
            self.requests.append(message["params"]["request"]["url"])
        return message

    def call(self, method: str, **params: Any) -> dict[str, Any]:
        self.calls += 1
        call = {"id": self.calls, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(call).encode() + b"\0")
        while (message := self.receive()).get("id") != self.calls:
            pass
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def open(self, path: Path, scheme: str = "light", width: int = 1100) -> None:
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900,
                  deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia",
                  features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.requests, self.loaded = [], False
        self.call("Page.navigate", url=path.as_uri())
        while not self.loaded:
            self.receive()

    def evaluate(self, expression: str) -> Any:
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        if "exceptionDetails" in answer:
            raise RuntimeError(f"{expression}: {answer['result'].get('description')}")
        return answer["result"].get("value")

    def each(self, selector: str, expression: str = "e.innerText ?? e.textContent") -> list[Any]:
        """The expression's value for each element e that the selector matches."""
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def text(self, selector: str) -> str:
        return "\n".join(self.each(selector))

    def table(self, name: str) -> list[dict[str, str]]:
        heads, *rows = self.each(f"#{name} tr", "[...e.cells].map(c => c.innerText.trim())")
        return [dict(zip(heads, row)) for row in rows]
