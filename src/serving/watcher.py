"""Following a gallery's files while it is searched."""

import logging
import time
from threading import Event, Thread

from rvsl.errors import UserError
from rvsl.gallery.gallery import Gallery

log = logging.getLogger(__name__)


class Watcher(Thread):
    """It lists the files again and again, since a network drive tells nobody of a new one."""

    def __init__(self, gallery: Gallery) -> None:
        super().__init__(daemon=True)
        self.gallery, self.ready, self.error = gallery, Event(), ""

    def run(self) -> None:
        while True:
            started, before = time.monotonic(), self.error
            try:
                self.gallery.refresh()
                self.error = ""
            except Exception as error:  # The page shows it, and the next round may pass.
                self.error = str(error)
                if self.error != before:
                    log.error(
                        f"Cannot update the gallery: {error}", exc_info=not isinstance(error, UserError | OSError)
                    )
            if not self.ready.is_set():
                log.info(f"{len(self.gallery):,} images are ready to be searched.")
                self.ready.set()
            time.sleep(min(2, 1 + 4 * (time.monotonic() - started)))
