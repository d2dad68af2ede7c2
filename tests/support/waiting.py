import time


def until(condition, seconds=90, pause=0.05):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(pause)
    return found


def gate(folder, name):
    """A shell line that writes its process id to NAME.pid, and ends once there is a file NAME.go."""
    return f"echo $$ > '{folder}/{name}.pid'; until [ -e '{folder}/{name}.go' ]; do sleep 0.05; done"


def started(folder, name):
    path = folder / f"{name}.pid"
    return int(until(lambda: path.exists() and path.read_text()))
