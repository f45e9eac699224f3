"""The Node packages in tests/node, installed when a test first needs them."""

import fcntl
import subprocess
from pathlib import Path

from tests.support.processes import require

FOLDER = Path(__file__).parent.parent / "node"


def node_modules():
    """Skips the test if npm is missing."""
    npm, lock = require("npm"), FOLDER / "package-lock.json"
    installed = FOLDER / "node_modules" / ".installed-from"
    with lock.open() as pinned:
        # `npm ci` empties the folder first, so one test process installs while the others wait.
        fcntl.flock(pinned, fcntl.LOCK_EX)
        wanted = pinned.read()
        if not installed.exists() or installed.read_text() != wanted:
            command = [npm, "ci", "--ignore-scripts", "--no-audit", "--no-fund"]
            result = subprocess.run(command, cwd=FOLDER, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
            installed.write_text(wanted)
    return installed.parent
