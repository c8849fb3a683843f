"""All commands."""

import typer

from tiletune.cli import export, library, merge, run, search, select, store, tuning

app = typer.Typer(
    help="Tunes GPU kernels into a verified library.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})(run.run)
app.command()(tuning.init)
app.command()(tuning.doctor)
app.command()(tuning.shapes)
app.command("enumerate")(tuning.enumerate_instances)
app.command()(search.sample)
app.command()(search.replay)
app.command()(library.compare)
app.command()(library.overrides)
app.command()(library.rollback)
app.command()(merge.merge)
app.command()(select.select)
app.command()(export.export)
app.command()(store.repro)
app.command()(store.trim)
