"""The command line. Commands import what they need when they run, so that it starts quickly."""

import sys

import typer

from bandwise.daemon.cli import clients, daemons, files, learning, rigs, scans
from bandwise.daemon.cli.output import command, complain

app = typer.Typer(
    help="Cancer/normal maps from a tunable-filter microscope. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for function in (
    *(daemons.demo, daemons.serve, daemons.keys),
    *(rigs.init, rigs.doctor),
    *(clients.calibrate, clients.acquire, scans.scan),
    *(clients.cancel, clients.status, clients.watch),
    *(learning.simulate, learning.train, learning.evaluate),
    *(files.classify, files.convert, files.info),
):
    app.command()(command(function))


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:  # with --json, a usage error is ours to print
        sys.exit(app(prog_name="bandwise", standalone_mode="--json" not in sys.argv))
    except typer.TyperException as error:
        complain(error.format_message(), as_json=True)
        sys.exit(2)
