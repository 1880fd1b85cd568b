"""Starts ministack."""

from ministack.app import main  # type: ignore[import-untyped]

if __name__ == "__main__":
    main()
