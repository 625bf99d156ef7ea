"""The paths and constants that all system tests share."""

import os
from pathlib import Path

PROJECT_ROOT = Path(__file__).resolve().parents[3]
PRWS = os.environ.get("PRWS", str(PROJECT_ROOT / "build/prws"))
MANUAL = Path("/usr/share/doc/python3/html")
WEBSTONE = f"{PRWS}-webstone"
MECHANISMS = ("epoll-et", "epoll-lt", "epoll2", "epoll-ctlv", "poll", "select", "rtsig", "hybrid")
TIMEOUT_SECONDS = 30
