"""For a forked command's `prepare`."""

import itertools
import os
import signal


def die_at(number):
    """Just after that many of the renames with which jitlap makes a file or a folder whole."""
    main, count = os.getpid(), itertools.count(1)

    def dying(rename):
        def renamed(source, target, **how):
            rename(source, target, **how)
            if os.getpid() == main and ".jitlap" in os.fspath(target) and next(count) == number:
                os.kill(main, signal.SIGKILL)

        return renamed

    os.rename, os.replace = dying(os.rename), dying(os.replace)
