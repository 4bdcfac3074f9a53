"""A user's TOML file as a checked object."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from secjev.files import open_text
from secjev.protocol.errors import DataError
from secjev.protocol.request import problems_of

_Settings = TypeVar("_Settings", bound=BaseModel)


def read_toml(path: Path, kind: type[_Settings]) -> _Settings:
    with open_text(path) as file:
        text = file.read()
    try:
        return kind.model_validate(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise DataError(f"{path} is not valid TOML: {error}") from None
    except ValidationError as error:
        raise DataError(f"{path}: {'; '.join(map(str, problems_of(error, tagged=False)))}") from None
