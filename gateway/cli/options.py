"""What every command takes."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from gateway.config import ConfigError, load_config
from policies.ledger import LedgerError, LedgerUnavailable


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    """Adds --config, and hands the command the loaded configuration."""

    @click.option(
        "--config",
        "config_path",
        envvar="GUARD_CONFIG",
        type=click.Path(path_type=Path),
        help="A guard.toml. Also GUARD_CONFIG.",
    )
    @functools.wraps(command)
    def run(config_path: Path | None, **options: Any) -> None:
        try:
            command(load_config(config_path, os.environ), **options)
        except LedgerUnavailable as error:
            raise click.ClickException(f"The ledger is unavailable: {error.detail}") from None
        except (ConfigError, LedgerError) as error:
            raise click.ClickException(str(error)) from None

    return run
