import os
import tempfile
from pathlib import Path

import pytest
from harness import IN_VM, Site


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("it needs root")
    if item.get_closest_marker("vm") and not IN_VM:
        pytest.skip("it runs in the virtual machine alone")


@pytest.fixture
def site():
    # /tmp is often a tmpfs, which before Linux 6.6 cannot hold a layer.
    root = Path(tempfile.mkdtemp(prefix="stockade-site.", dir="/tmp" if IN_VM else "/var/tmp"))
    root.chmod(0o755)
    made = Site(root)
    yield made
    made.close()
