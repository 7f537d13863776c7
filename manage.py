#!/usr/bin/env python
"""The same as the `toolhub` command."""

from toolhub.cli import main

if __name__ == "__main__":
    main()
