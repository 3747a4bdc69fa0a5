import gc
import io
import os
import signal
import sys


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that temporary files are removed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal may not be able to show every name
    # Arrow's own allocator keeps more memory, and spends longer taking pages from the system.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # What the imports create lasts until the end, so collecting among it only slows the start.
    gc.disable()
    from maskgate.cli.main import app_for, run

    app = app_for(sys.argv[1:])
    gc.freeze()
    gc.enable()
    sys.exit(run(sys.argv[1:], app))


if __name__ == "__main__":
    main()
