"""Running the report server in a thread."""

import os
import threading
from contextlib import contextmanager

from vadscan.commands.server import MIN_PORT, PORT_COUNT, open_server
from vadscan.storage import metadata
from vadscan.storage.database import open_database


@contextmanager
def run_server(output_directory):
    with open_database(output_directory) as db:
        # Copies of a shared scan prefer the same port, and another port would be another origin for the browser.
        metadata.SERVER_PORT.save(db, metadata.SERVER_PORT.load(db) or MIN_PORT + os.getpid() % PORT_COUNT)
    server = open_server(0, out=output_directory)
    thread = threading.Thread(target=server.serve_forever, args=[0.02], daemon=True)
    thread.start()
    try:
        yield server.url
    finally:
        server.shutdown()
        thread.join()
