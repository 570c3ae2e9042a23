"""A page of queries and their matches."""

from collections.abc import Sequence

from rfbof.core.threads import parallel_map
from rfbof.report.pages import render_page, thumbnail
from rfbof.search.index import Answer


def contact_sheet(answers: Sequence[Answer]) -> str:
    paths = list({path for answer in answers for path in (answer.query, *(match.image for match in answer.matches))})
    return render_page(
        "search.html", answers=answers, pictures=dict(zip(paths, parallel_map(thumbnail, paths), strict=True))
    )
