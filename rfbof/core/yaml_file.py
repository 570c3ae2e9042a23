"""Reading YAML as its writer meant it.

Every scalar stays text, and the setting that receives it decides whether it is a number. So a class may be called
`no` or `007`, and `1e-3` is a number where one is wanted.
"""

from pathlib import Path
from typing import Any

import yaml

from rfbof.core.errors import RfbofError
from rfbof.core.files import read_text

MAX_BYTES = 1_000_000
MAX_VALUES = 200_000
MAX_DEPTH = 32
NULLS = ("", "~", "null", "Null", "NULL")


def parse_yaml(text: str, where: str) -> Any:
    visited = 0

    def plain(node: yaml.Node, depth: int) -> Any:
        nonlocal visited
        if (visited := visited + 1) > MAX_VALUES or depth > MAX_DEPTH:
            raise RecursionError
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [plain(item, depth + 1) for item in node.value]
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, value in node.value:
            line, content = f"{where}, line {key.start_mark.line + 1}", plain(value, depth + 1)
            if not isinstance(key, yaml.ScalarNode):
                raise RfbofError(f"{line}: a key must be a plain name.")
            if key.value in own:
                raise RfbofError(f"{line}: the key '{key.value}' is repeated. Keep one.")
            bases = content if isinstance(content, list) else [content]
            if key.value == "<<" and all(isinstance(base, dict) for base in bases):
                inherited = {k: v for base in reversed(bases) for k, v in base.items()} | inherited
            else:
                own[key.value] = content
        return inherited | own

    try:
        root = yaml.compose(text, yaml.BaseLoader)
        return plain(root, 0) if root else None
    except RecursionError:
        raise RfbofError(
            f"{where} is over the limit of {MAX_VALUES:,} values or {MAX_DEPTH} levels once its aliases are expanded."
        ) from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " Use spaces, not tabs." if "'\\t'" in str(error.problem) else ""
        raise RfbofError(f"{where}{line} is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise RfbofError(f"{where} holds characters that YAML does not allow. Save it as UTF-8 text.") from None


def read_yaml(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise RfbofError(f"{path} is over the limit of 1 MB for a config.")
    return parse_yaml(read_text(path), str(path))
