"""`python -m demo [--data FILE|FOLDER]` is `influsub label --hide-labels`, on digits unless data is given."""

import sys
from argparse import ArgumentParser

from demo.digits import digits
from influsub_al.cli.local import app
from influsub_al.errors import InputError

if __name__ == "__main__":
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--data", nargs=1, default=[])
    own, rest = parser.parse_known_args()
    if "--help" in rest:
        print(__doc__, end="\n\n")
    try:
        app([*own.data, "--hide-labels", *rest], prog_name="python -m demo", obj=digits)
    except InputError as error:
        sys.exit(f"demo: {error}")
