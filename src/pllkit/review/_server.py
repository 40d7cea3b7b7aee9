"""Serves a session to this machine alone, under an address that nobody can guess."""

import logging
import secrets
import socket
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flask
from werkzeug.serving import make_server

from pllkit import io
from pllkit.review._session import Session, StaleError

_HOST = "127.0.0.1"
_PAGE = Path(__file__).with_name("page")
_IMAGE_SIDE = 1400  # pixels, which fill the page's width on a dense screen
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; frame-ancestors 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server:
    """Takes its port at once, so that a busy one is known before any long work."""

    def __init__(self, port: int) -> None:
        try:
            self._socket = socket.create_server((_HOST, port))
        except OSError as error:
            raise OSError(f"cannot listen on port {port} ({error.strerror}); leave out --port.") from None
        self._port = self._socket.getsockname()[1]
        self._token = secrets.token_urlsafe(24)
        self.address = f"http://{_HOST}:{self._port}/{self._token}/"

    def close(self) -> None:
        self._socket.close()

    def serve(self, session: Session, title: str) -> None:
        """Return when the review is finished, or on Ctrl-C."""
        logging.getLogger("werkzeug").setLevel(logging.ERROR)  # its line for each request has the token

        def stop() -> None:
            threading.Thread(target=server.shutdown).start()

        app = make_app(session, title, self._token, stop)
        server = make_server(_HOST, self._port, app, threaded=True, fd=self._socket.fileno())
        server.serve_forever()


def make_app(session: Session, title: str, token: str, stop: Callable[[], None]) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=_PAGE, static_url_path=f"/{token}")
    app.config["TRUSTED_HOSTS"] = [_HOST, "localhost"]  # else a web site could point its own name at this machine
    data = session.data

    @app.after_request
    def with_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(StaleError)
    @app.errorhandler(ValueError)
    @app.errorhandler(OSError)
    def refuse(error: Exception) -> Any:
        is_disk = isinstance(error, OSError) and error.strerror
        problem = f"That was not saved ({error.args[1]}). Mend the cause, and try again." if is_disk else str(error)
        return session.state() | {"problem": problem}, 409

    @app.get(f"/{token}/")
    def page() -> Any:
        return app.send_static_file("index.html")

    @app.get(f"/{token}/file")
    def file() -> Any:
        other, unsure = io.no_class_answers(data)
        return {"title": title, "classes": list(map(str, data.candidates.classes)), "other": other, "unsure": unsure}

    @app.get(f"/{token}/state")
    def state() -> Any:
        return session.state()

    @app.get(f"/{token}/image/<int:row>")
    def image(row: int) -> Any:
        if data.images is None or row >= len(data.images):
            flask.abort(404)
        from pllkit.encoders import as_jpeg  # which needs Pillow

        return flask.Response(as_jpeg(data.images[row], _IMAGE_SIDE), mimetype="image/jpeg")

    @app.post(f"/{token}/answer")
    def answer() -> Any:
        session.answer(_sent("row", int), _sent("answer", str))
        return session.state()

    @app.post(f"/{token}/undo")
    def undo() -> Any:
        session.undo(_sent("row", int))
        return session.state()

    @app.post(f"/{token}/random")
    def random() -> Any:
        session.draw_random(_sent("count", int))
        return session.state()

    @app.post(f"/{token}/finish")
    def finish() -> Any:
        session.finish()
        response = flask.jsonify(session.state())
        response.call_on_close(stop)
        return response

    return app


def _sent(name: str, kind: type) -> Any:
    body = flask.request.get_json()
    if not isinstance(body, dict) or type(body.get(name)) is not kind:
        flask.abort(400)
    return body[name]
