"""`pleura study`."""

import typer

study = typer.Typer(no_args_is_help=True, help="Cross-validate, ablate, add noise, compare, or measure a leak.")
