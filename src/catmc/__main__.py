"""`python -m catmc` is the command line."""

from catmc.cli import main

main()
