"""``python -m gpdask``."""

from gpdask.cli.main import main

if __name__ == "__main__":
    main()
