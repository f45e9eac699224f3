"""The disk fills under SQLite. FAULT_TMPFS=1 mounts a small one, which needs root."""

import os
import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress

import pytest

from tests.faults.load import Load
from tests.faults.site import outlast_allowance
from tests.support.processes import wait_until


@contextmanager
def files_limited(site):
    """Writes past 64 KiB fail, in the server and in the children that it starts."""
    server, kind = site.running["server"].popen.pid, resource.RLIMIT_FSIZE
    before = resource.prlimit(server, kind)
    resource.prlimit(server, kind, (2**16, before[1]))
    yield
    resource.prlimit(server, kind, before)


@contextmanager
def tmpfs_filled(site):
    filler = site.truant.folder / "data" / "filler"
    assert filler.parent.is_mount()
    with suppress(OSError):
        filler.write_bytes(bytes(2**25))
    # SQLite's log has room of its own, which must be used up too.
    wait_until(lambda: not site.report("large", "progress", output=os.urandom(5000).hex()).ok)
    yield
    filler.unlink()


@pytest.fixture
def disk(make_truant, tmp_path):
    truant = make_truant("sqlite")
    # Under a limit, Python would leave its caches cut short.
    truant.env["PYTHONDONTWRITEBYTECODE"] = "1"
    if not os.environ.get("FAULT_TMPFS"):
        yield truant, files_limited
        return
    data = truant.folder / "data"
    shutil.copytree(data, tmp_path / "data")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "truant", data], check=True)
    shutil.copytree(tmp_path / "data", data, dirs_exist_ok=True)
    yield truant, tmpfs_filled
    truant.close()
    subprocess.run(["umount", "--lazy", data], check=True)


def test_a_full_disk_is_named_refuses_reports_and_heals_when_there_is_room(disk, make_site):
    truant, full = disk
    site = make_site(truant)
    site.start()
    with Load(site) as load:
        load.wait_until_busy()
        with full(site):
            wait_until(lambda: site.report("probe", "progress").status_code == 503)
            outlast_allowance()
            wait_until(lambda: "reports cannot be stored" in site.problems(), step=0.2)
            assert site.api("issues").ok
        site.skip_lease_term()
        load.audit()
    site.assert_clean_log()
    assert "Reports cannot be stored: d" in site.log  # "disk I/O error" or "database or disk…"
    assert len(site.log.splitlines()) < 40, site.log
