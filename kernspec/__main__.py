"""Run the command line as `python -m kernspec`."""

from kernspec.cli import main

main()
