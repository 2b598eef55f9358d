"""`python -m bandwise`."""

from bandwise.daemon.cli import main

if __name__ == "__main__":
    main()
