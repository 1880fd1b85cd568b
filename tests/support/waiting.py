import time


def eventually(check, seconds=60):
    """Poll until `check` gives something true, and return that. The limit only ends a hang."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.03)
    return result
