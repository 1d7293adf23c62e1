"""Read the operator's files of patches and of fixtures."""

import os
from collections.abc import Mapping

from throughline.config import check_table, read_toml
from throughline.errors import UsageError
from throughline.model import Json

MAX_BYTES = 16 << 20


def read_tables(path: str, name: str, types: Mapping[str, type], one_of: tuple[str, ...]) -> list[tuple[str, Json]]:
    """Return each [[name]] with the words that point to it. It has the first of `types`, and one of `one_of`."""
    if os.path.isfile(path) and os.path.getsize(path) > MAX_BYTES:
        raise UsageError(f"{path} is larger than {MAX_BYTES >> 20} MiB: shorten it")
    content = read_toml(path)
    check_table(content, {name: tuple}, path)
    if not content.get(name):
        raise UsageError(f"{path} holds no [[{name}]]: add one, or leave the file out")
    tables = [(f"{name} {number} of {path}", table) for number, table in enumerate(content[name], 1)]
    for where, table in tables:
        check_table(table, types, where)
        if not table.get(required := next(iter(types))):
            raise UsageError(f'{where} names no {required}: add `{required} = "..."`')
        if sum(table.get(key, False) is not False for key in one_of) != 1:
            raise UsageError(f"{where} must have exactly one of {', '.join(one_of)}")
    return tables
