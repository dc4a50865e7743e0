"""`certify demo`."""

from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    folder: Annotated[Path, Option("--dir", help="Where the demo goes.")] = Path("certify-demo"),
    ui: Annotated[bool, Option("--ui", help="Then start Dagster on it.")] = False,
    port: Annotated[int, Option(min=1, max=65535, help="Dagster's port.")] = 3000,
) -> None:
    """Certify a sample project, then break it. Needs no credentials."""
    from certification_pipeline.demo import story
    from certification_pipeline.demo.folder import DemoFolder, forget_real_settings
    from certification_pipeline.demo.ui import serve

    forget_real_settings()
    say = partial(print, flush=True)
    laid_out = DemoFolder(folder.expanduser().resolve())
    if not (ui and laid_out.is_fresh):
        story.tell(laid_out, say)
    if ui:
        say(f"\nDagster is starting at http://127.0.0.1:{port}/assets. Ctrl-C stops it.")
        serve(laid_out, port)
