"""Where a dataset's files land, and how its text files are written."""

import codecs
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Character = Annotated[str, Field(min_length=1, max_length=1)]


class SourceOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    prefix: str | None = Field(None, description="The folder in landing; by default the dataset's name.")
    include: tuple[str, ...] = Field(("*",), description="Patterns of the keys below the prefix to take.")
    exclude: tuple[str, ...] = Field((), description="Patterns of the keys below the prefix to ignore.")

    @field_validator("prefix")
    @classmethod
    def _visible_folder(cls, prefix: str | None) -> str | None:
        if prefix and any(part[:1] in ("", "_", ".") for part in prefix.strip("/").split("/")):
            raise ValueError("a folder that is empty or starts with _ or . is ignored in landing")
        return prefix and prefix.strip("/")


class CsvOptions(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    delimiter: Character | None = Field(None, description="By default, found from the column names.")
    encoding: str = Field("utf-8", description="The text encoding, such as cp1252 or utf-16.")
    columns: tuple[str, ...] | None = Field(None, description="The column names of a file with no header.")
    escape: Character | None = Field(None, description="The character that escapes separators and quotes.")
    quoted: bool | None = Field(
        None,
        description="`false` if a quote is an ordinary character; `true` to trust every quoted line break.",
    )
    trailing_delimiter: bool = Field(
        False, description="Rows end with a delimiter that the header lacks, even where that is in doubt."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark, where it is ambiguous.")

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError(f"'{encoding}' is not a text encoding; try cp1252 or utf-16") from None
        return codecs.lookup(encoding).name
