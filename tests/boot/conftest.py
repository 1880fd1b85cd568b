import os
import sys

import pytest

from tests.boot.image import root_filesystem


@pytest.fixture(scope="session")
def image():
    if sys.platform != "linux" or os.geteuid():
        pytest.fail("the boot tests need root, on Linux")
    return root_filesystem()
