"""Loads templates that draw charts."""

import jinja2

from asched.ui.timeline.axis import COLUMNS
from asched.ui.timeline.chart import rounded


def templates(package: str, folder: str) -> jinja2.Environment:
    """Those in a folder of a package. They can also use chart.html and chart.css from here."""
    own = jinja2.PackageLoader("asched.ui.timeline", ".")
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package, folder), own]),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.globals["columns"] = COLUMNS
    environment.filters |= {"rounded": rounded, "number": "{:,}".format}
    return environment
