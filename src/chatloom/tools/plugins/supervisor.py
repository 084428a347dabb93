"""Run by a plugin's own Python. Starts the plugin, and kills its process group when it or the host ends.

The SDK ignores the end of its input, so the host holds a pipe open for as long as it lives. This parent also
keeps the SDK from quitting when the host is process 1, as it is in a container.
"""

import os
import signal
import subprocess
import sys
import threading


def end_with_host(lifeline: int) -> None:
    os.read(lifeline, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    threading.Thread(target=end_with_host, args=(int(sys.argv[1]),), daemon=True).start()
    try:
        subprocess.run([sys.executable, "-m", sys.argv[2]], check=False)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)
