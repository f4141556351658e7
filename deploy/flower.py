"""Runs Flower on the fleet's broker, behind a password, and only for looking."""

import os
import sys
from pathlib import Path

from agenttrace.coordinator.celery_app import make_app
from agenttrace.deploy.local.home import FLOWER_USER, Home, write_privately
from agenttrace.deploy.logs import set_up_logging
from agenttrace.errors import Refused
from agenttrace.system.process import announce_ready
from agenttrace.system.settings import Settings

MIN_PASSWORD_LENGTH = 12
FORGET_WORKERS_AFTER_SECONDS = 60  # each start of a worker has another name


def run_flower(host: str, port: int, address_file: Path | None = None) -> int:
    from flower.app import Flower
    from flower.options import options
    from flower.urls import settings as web_settings

    set_up_logging()
    settings = Settings.from_environment()
    home = Home(settings.home)
    password = os.environ.get("AGENTTRACE_FLOWER_PASSWORD", "").strip()
    if not password:
        password = home.flower_password()
        print(
            f"The user is {FLOWER_USER}. The password is in {home.flower_secret}.", file=sys.stderr
        )
    if len(password) < MIN_PASSWORD_LENGTH:
        raise Refused(f"AGENTTRACE_FLOWER_PASSWORD needs {MIN_PASSWORD_LENGTH} characters or more.")
    # Set here and not as arguments, which other users can read.
    options.address, options.port = host, port
    options.basic_auth = [f"{FLOWER_USER}:{password}"]
    options.read_only = True  # the graph decides what runs
    options.purge_offline_workers = FORGET_WORKERS_AFTER_SECONDS
    options.tasks_columns = "name,state,args,received,runtime,worker"
    flower = Flower(capp=make_app(settings.broker_url), options=options, **web_settings)
    try:
        port = flower.start_http_server()
    except OSError as error:
        raise Refused(f"Flower cannot listen on {host}:{port}: {error.strerror}.") from None
    print(f"Flower listens at {(url := f'http://{host}:{port}')}.", file=sys.stderr)
    if address_file:
        write_privately(address_file, url)
    announce_ready()
    flower.start()
    return 0
