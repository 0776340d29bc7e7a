"""A web camera on this machine's loopback, which also serves files. Each of its frames shows its own number."""

import base64
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import cv2
import numpy as np

PASSWORD, TOKEN = "s3cr@t,pw", "t0ken"
BITS = 16


def numbered_frame(number, height=48):
    bits = np.array([[255 * (number >> bit & 1) for bit in range(BITS)]], np.uint8)
    return np.dstack([bits.repeat(height, 0).repeat(8, 1)] * 3)


def number_in(image):
    return sum(1 << bit for bit in range(BITS) if image[-4, 8 * bit + 4].mean() > 127)


def wait_until(condition):
    """The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class WebCamera(ThreadingHTTPServer):
    """/live is MJPEG, /silent never answers, and any other path is one of `files`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.files, self.headers, self.states_length = {}, {}, True
        self.is_on, self.is_frozen = True, False
        self.sent, self.viewers, self.closed = 0, set(), threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url(self, path, password=PASSWORD):
        return f"http://admin:{password}@127.0.0.1:{self.server_port}/{path}?token={TOKEN}"

    def close(self):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        camera, (path, _, query) = self.server, self.path.partition("?")
        login = base64.b64encode(f"admin:{PASSWORD}".encode()).decode()
        if path == "/silent":
            camera.closed.wait()
        elif self.headers["Authorization"] != f"Basic {login}" or query != f"token={TOKEN}":
            self.answer(401, {"WWW-Authenticate": 'Basic realm="camera"'})
        elif path == "/live" and camera.is_on:
            self.answer(200, {"Content-Type": "multipart/x-mixed-replace; boundary=frame"})
            camera.viewers.add(self)
            with suppress(ConnectionError):
                self.send_frames()
            camera.viewers.remove(self)
        elif (content := camera.files.get(path[1:])) is not None:
            self.answer(200, ({"Content-Length": len(content)} if camera.states_length else {}) | camera.headers)
            with suppress(ConnectionError):
                self.wfile.write(content)
        else:
            self.answer(404, {})

    def answer(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_frames(self):
        camera = self.server
        while camera.is_on and not camera.closed.wait(0.02):
            if not camera.is_frozen:
                jpeg = cv2.imencode(".jpg", numbered_frame(camera.sent))[1].tobytes()
                head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                self.wfile.write(head.encode() + jpeg + b"\r\n")
                camera.sent += 1

    def log_message(self, *_):
        pass
