"""Command-line options that several scripts accept."""

import argparse
from collections.abc import Collection
from pathlib import Path


def create_parser(description: str) -> argparse.ArgumentParser:
    return argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"expected a positive integer, got {text!r}")
    return int(text)


def add_data_directory_option(parser: argparse.ArgumentParser, required: bool = False) -> None:
    parser.add_argument(
        "--data-directory",
        type=Path,
        required=required,
        metavar="DIRECTORY",
        help="directory of the external datasets that benchmarks/README.md lists",
    )


def add_replicates_option(parser: argparse.ArgumentParser, default: int) -> None:
    parser.add_argument(
        "--replicates",
        type=parse_positive_int,
        default=default,
        dest="n_replicates",
        metavar="N",
        help="number of simulated samples per scenario (default: %(default)s)",
    )


def add_filter_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--filter",
        default="",
        dest="name_filter",
        metavar="TEXT",
        help="run only the cases whose name contains TEXT",
    )


def filter_names(names: Collection[str], name_filter: str) -> list[str]:
    """Return the names that contain `name_filter`, or exit with an error if there are none."""
    matches = [name for name in names if name_filter in name]
    if not matches:
        raise SystemExit(f"--filter {name_filter!r} matches none of: {'; '.join(names)}")
    return matches
