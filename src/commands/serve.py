"""`serve`."""

import logging
import os
import secrets
import socket
import sys
from contextlib import suppress

import uvicorn
from platformdirs import user_data_path

from rvsl.data.readers.listing import NoImages
from rvsl.errors import UserError
from rvsl.gallery.gallery import Gallery
from rvsl.gallery.indexing import list_gallery, resolve_gallery
from rvsl.gallery.store import id_of
from rvsl.inference.quick import embedder_for
from rvsl.run_folder import require_outside
from rvsl.serving.answers import Answers
from rvsl.serving.app import make_app
from rvsl.serving.guard import is_loopback
from rvsl.serving.watcher import Watcher
from rvsl.settings import Serve

log = logging.getLogger(__name__)


def run(settings: Serve) -> None:
    with suppress(NoImages):  # They may be on their way.
        list_gallery(settings.gallery, settings.columns.named())
    folder = settings.output_dir or user_data_path("rvsl") / "answers" / id_of(resolve_gallery(settings.gallery))
    if settings.output_dir:
        require_outside(folder, settings.gallery)
    with _listen(settings.host, settings.port) as listener:
        address, port = listener.getsockname()[:2]
        token = settings.token or (None if is_loopback(address) else secrets.token_urlsafe(24))
        answers = Answers(folder)
        embedder = embedder_for(settings)
        watcher = Watcher(
            Gallery(settings.gallery, embedder, False, settings.index_dir, settings.columns.named(), True)
        )
        app = make_app(watcher, answers, settings, token)
        name = socket.gethostname() if address in ("0.0.0.0", "::") else f"[{address}]" if ":" in address else address
        log.info(f"Open http://{name}:{port}/{f'?token={token}' if token else ''}")
        log.info(f"Answers are kept in {folder}. Ctrl+C stops.")
        watcher.start()
        # A log of the requests would hold the token, and who looked for which vehicle.
        config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=3)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])
    sys.stdout.flush()
    os._exit(0)  # The watcher may be within torch, which aborts if Python ends around it. All is stored already.


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. Set another host or port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # A reply's body need not wait for its head.
    return listener
