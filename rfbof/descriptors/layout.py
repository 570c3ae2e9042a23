"""What the columns of an image's vector mean."""

from typing import Annotated, Literal

from pydantic import Field

from rfbof.core.schema import Count, Positive, Settings

Weight = Annotated[float, Field(ge=0, le=1e6)]


class Group(Settings):
    """Neighbouring columns that are compared together.

    A `histogram` is square-rooted first, `mixed` columns have different units and are standardised one by one, and
    `plain` ones are used as they are.
    """

    name: str
    width: Count
    kind: Literal["histogram", "mixed", "plain"]
    weight: Positive = 1.0
