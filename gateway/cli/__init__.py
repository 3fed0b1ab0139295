"""The `guard` command."""

import click

from gateway import __version__
from gateway.cli.serve import serve


@click.group()
@click.version_option(__version__, prog_name="guard")
def main() -> None:
    """A multi-tenant gateway for LLM APIs."""


main.add_command(serve)
