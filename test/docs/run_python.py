"""Runs given.py and then a page's Python samples as one program. It stays until stdin closes, in case it is serving."""

import doctest
import json
import sys
from pathlib import Path


def _main():
    sys.path.insert(0, ".")
    names = globals()
    if Path("given.py").exists():
        exec(compile(Path("given.py").read_text(), "given.py", "exec"), names)
    for block in json.loads(sys.argv[1]):
        code, page, line = block["code"], block["page"], block["line"]
        if code.startswith(">>>"):
            session = doctest.DocTestParser().get_doctest(code, names, page, page, line - 1)
            if doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(session).failed:
                sys.exit(1)
        else:
            exec(compile("\n" * (line - 1) + code, page, "exec"), names)
    print("The samples have run.", flush=True)
    sys.stdin.read()


_main()
