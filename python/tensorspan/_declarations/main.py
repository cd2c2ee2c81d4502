"""What `tensorspan types` runs. For each absolute path or module name, it prints declarations or an error, as JSON."""

import json
import sys
from pathlib import Path

from .document import Document
from .installed import package_roots
from .project import InstalledProject, Project


def _declare(module: str) -> dict[str, object]:
    try:
        is_file = Path(module).is_absolute()
        project = (
            Project(Path(module)) if is_file else InstalledProject(module, package_roots(module.partition(".")[0]))
        )
        document = Document(project)
        return {"text": document.text(), "warnings": sorted(document.types.warnings)}
    except SyntaxError as error:
        where = f"{error.filename}, line {error.lineno}: " if error.filename and error.lineno else ""
        return {"error": f"{where}{error.msg} (read by Python {sys.version_info.major}.{sys.version_info.minor})"}
    except (OSError, ValueError) as error:
        return {"error": str(error)}
    except (RecursionError, MemoryError):
        return {"error": "it nests too deeply"}


def main(modules: list[str]) -> None:
    json.dump([_declare(module) for module in modules], sys.stdout)
