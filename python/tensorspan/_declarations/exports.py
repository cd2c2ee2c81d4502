"""The names that a module offers."""

from .project import Project
from .sources import Import, Source


def exported(project: Project, source: Source, seen: tuple[Source, ...] = ()) -> list[str]:
    if source.is_list_whole:
        return source.listed
    names = list(source.listed)
    for star in source.stars:
        if isinstance(other := project.module(star, source), Source) and other not in seen:
            names += exported(project, other, (*seen, source))
    for name, bound in source.names.items():
        if not name.startswith("_") and (not isinstance(bound, Import) or _is_passed_on(project, source, name, bound)):
            names.append(name)
    return names


def _is_passed_on(project: Project, source: Source, name: str, imported: Import) -> bool:
    if imported.is_passed_on or source.path.stem != "__init__":
        return imported.is_passed_on
    if project.package:
        # The name may be that of a compiled function, which has no definition to find.
        return bool(imported.name) and (imported.level > 0 or imported.module.partition(".")[0] == project.package)
    return not isinstance(project.find(source, name), str | None)
