"""A file as it arrived."""

import re
import unicodedata
from dataclasses import dataclass

from ledger_core.errors import BadInputError


@dataclass(frozen=True)
class Upload:
    name: str
    content: bytes

    def text(self, encoding: str = "utf-8") -> str:
        try:
            return self.content.decode(encoding).removeprefix("\ufeff")
        except LookupError:
            raise BadInputError(f"{encoding} is not a text encoding") from None
        except UnicodeError as error:
            line = self.content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise BadInputError(
                f"{self.name}, line {line}: this is not {encoding} text; save the file as UTF-8"
            ) from None


def folded(name: str) -> str:
    """A name without what people vary: letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())
