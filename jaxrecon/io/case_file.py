"""TOML, checked against nested dataclasses."""

import dataclasses
import difflib
import tomllib
import typing
from pathlib import Path
from typing import Any

from jaxrecon.io.errors import InputError, reading


def read_toml(path: Path, kind: str) -> dict[str, Any]:
    with reading(path, kind):
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))


def validate[Schema](path: Path, content: dict[str, Any], schema: type[Schema]) -> Schema:
    import pydantic  # Slow to import, and not needed without files.

    _refuse_unknown_keys(path, content, schema, "")
    try:
        return pydantic.TypeAdapter(schema).validate_python(content)
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
        key = ".".join([part for part in error["loc"] if isinstance(part, str)][:2])
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            raise InputError(f"{path}, {key}: {cause}") from None
        if error["type"] == "missing":
            raise InputError(f"{path}: the key {key} is missing or incomplete. Add it.") from None
        raise InputError(
            f"{path}: {key} is {error['input']!r}. {error['msg']}; correct it."
        ) from None


def _refuse_unknown_keys(path: Path, content: dict[str, Any], schema: type, prefix: str) -> None:
    known = typing.get_type_hints(schema)
    for key, value in content.items():
        if key not in known:
            close = difflib.get_close_matches(key.lower(), known, 1)
            remedy = f"Did you mean {close[0]}?" if close else f"Use one of {', '.join(known)}."
            raise InputError(f"{path}: unknown key {prefix}{key}. {remedy}")
        inner = (*typing.get_args(known[key]), known[key])[0]  # Of a list, or of an optional table.
        for table in value if isinstance(value, list) else [value]:
            if (
                isinstance(inner, type)
                and dataclasses.is_dataclass(inner)
                and isinstance(table, dict)
            ):
                _refuse_unknown_keys(path, table, inner, f"{prefix}{key}.")
