"""The `rfbof` command. Each command parses, calls and prints, and imports the heavy libraries only when it runs."""

import click

from rfbof import __version__
from rfbof.cli import classify, experiment, retrieve
from rfbof.cli.common import Commands


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="rfbof")
def main() -> None:
    """Classical image recognition and retrieval, fast, with no GPU.

    \b
    Start with one of:
      rfbof run demo
      rfbof train photos/ -o photos.rfbof
      rfbof index photos/ -o photos.index
    """


for _command in (*experiment.COMMANDS, *classify.COMMANDS, *retrieve.COMMANDS):
    main.add_command(_command)
