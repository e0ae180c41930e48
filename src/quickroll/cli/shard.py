"""The program that the launcher runs for each shard."""

import sys

from quickroll.cli.main import main
from quickroll.process.lifeline import die_with_parent

if __name__ == "__main__":
    die_with_parent()
    main(["eval", *sys.argv[1:]])
