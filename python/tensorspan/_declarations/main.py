"""What `tensorspan types` runs. For each file in its arguments, it prints declarations or an error, as JSON."""

import json
import sys
from pathlib import Path

from .document import Document


def _declare(path: str) -> dict[str, object]:
    try:
        document = Document(Path(path))
        return {"text": document.text(), "warnings": sorted(document.types.warnings)}
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}: " if error.filename and error.lineno else ""
        return {"error": f"{where}{error.msg} (read by Python {sys.version_info.major}.{sys.version_info.minor})"}
    except (OSError, ValueError) as error:
        return {"error": str(error)}
    except (RecursionError, MemoryError):
        return {"error": "it nests too deeply"}


def main(paths: list[str]) -> None:
    json.dump([_declare(path) for path in paths], sys.stdout)
