"""Measures kb beside its peers: `python -m benchmarks DATA`."""

import compileall
import importlib
import os
from pathlib import Path

import click

AREAS = (
    "accuracy",
    "field",
    "card",
    "amounts",
    "losses",
    "alerts",
    "size",
    "fit",
    "predict",
    "arithmetic",
    "lookup",
    "infer",
    "serve",
    "workbench",
    "startup",
    "language",
    "classifiers",
    "reducers",
    "papers",
    "scale",
    "commands",
)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--only", multiple=True, type=click.Choice(AREAS), help="Measure just this area.")
def main(data: Path, only: tuple[str, ...]) -> None:
    """Measure kb on the CSV files in DATA, on one core unless a figure says otherwise."""
    os.environ.update(KB_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", POLARS_MAX_THREADS="1")
    # An installed kb has its bytecode, as the peers do. A checkout may not, if Python is told to write none.
    for folder in ("kb", "engine", "grammar", "learners"):
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)
    for area in only or AREAS:
        click.echo(f"\n{area}")
        for figure in importlib.import_module(f"benchmarks.{area}").measure(data):
            value = f"{figure.value:.4g} {figure.unit}"
            click.echo(f"  {figure.name:<62} {value:<24} {figure.verdict:<15} {figure.detail}".rstrip())


if __name__ == "__main__":
    main()
