import time


def until(condition, seconds=30):
    """The first true value that `condition` gives. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Still {value!r} after {seconds} s.")
        time.sleep(0.03)
    return value
