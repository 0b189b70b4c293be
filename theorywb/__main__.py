"""The entry point of `python -m theorywb`."""

from theorywb.cli import main

if __name__ == "__main__":
    main()
