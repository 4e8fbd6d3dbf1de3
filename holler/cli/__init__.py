"""The `holler` command. Each subcommand imports what it needs, so that --help is quick."""

import io
import sys
from typing import Any

import click

import holler
from holler.cli import control, metric, model, report, reproduce, run, train
from holler.cli.signals import interrupts


class _Commands(click.Group):
    """Turns what a user can put right into one sentence."""

    @interrupts.caught()
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ValueError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            raise  # click ends quietly, as after `| head`
        except OSError as error:
            where = f"{error.filename}: {error.strerror}" if error.filename else str(error)
            raise click.ClickException(where) from error
        except KeyboardInterrupt:
            click.echo("\nStopped.", err=True)
            ctx.exit(128 + interrupts.received)


@click.group(
    cls=_Commands,
    commands=[
        train.train,
        control.control,
        model.model,
        metric.metric,
        reproduce.reproduce,
        run.run,
        report.report,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(holler.__version__, prog_name="holler")
def main() -> None:
    """Reinforcement learning from very few samples, by learning what is similar."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that a legacy code page lacks is no error
        sys.stdout.reconfigure(errors="replace")
