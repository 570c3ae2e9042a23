"""Pages of pictures: queries with their matches, and groups of copies."""

from collections.abc import Iterable, Sequence
from typing import Any

from rfbof.core.threads import parallel_map
from rfbof.report.pages import file_link, render_page, thumbnail
from rfbof.search.duplicates import Copy
from rfbof.search.index import Answer

SIDE = 280
MOST_COPIES, MOST_OF_A_GROUP = 3000, 30  # A page of more is too large to open.


def _pictures(paths: Iterable[str]) -> dict[str, Any]:
    distinct = list(set(paths))
    thumbnails = parallel_map(lambda path: thumbnail(path, SIDE), distinct, "thumbnails")
    return {
        "pictures": dict(zip(distinct, thumbnails, strict=True)),
        "links": {path: file_link(path) for path in distinct},
    }


def contact_sheet(answers: Sequence[Answer]) -> str:
    paths = [path for answer in answers for path in (answer.query, *(match.image for match in answer.matches))]
    return render_page("search.html", answers=answers, **_pictures(paths))


def duplicates_sheet(groups: Sequence[Sequence[Copy]]) -> str:
    shown = []
    paths: list[str] = []
    for group in groups:
        if len(paths) < MOST_COPIES:
            shown.append(group)
            paths += [copy.image for copy in group[:MOST_OF_A_GROUP]]
    return render_page(
        "duplicates.html", groups=shown, n_groups=len(groups), most_of_a_group=MOST_OF_A_GROUP, **_pictures(paths)
    )
