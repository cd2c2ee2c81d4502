"""What the conformance suite cannot see of `py.eval`, since a JavaScript program has only so many templates."""

import gc
import linecache

import pytest

from tensorspan import TensorspanError
from tensorspan._bridge.calls.assignments import Assignments
from tensorspan._bridge.calls.namespace import Namespace


def evaluate(source):
    return Namespace({}, Assignments(shares_memory=True)).evaluate(parts=[source], arrivals=[])


def test_a_template_is_compiled_once_and_only_so_many_are_kept():
    own_code = "import sys; sys._getframe().f_code"
    assert evaluate(own_code) is evaluate(own_code)
    for number in range(600):
        assert evaluate(str(number)) == number
    gc.collect()
    assert sum(name.startswith("<py.eval") for name in linecache.cache) == 256


def test_an_extension_can_import_from_the_first_template():
    assert evaluate("import time; time.strptime('2024', '%Y').tm_year") == 2024


@pytest.mark.parametrize(("parts", "arrivals"), [("1", []), ([], []), (["", ""], []), ([1], []), (["1"], None)])
def test_parts_that_do_not_fit_are_refused(parts, arrivals):
    with pytest.raises(TensorspanError, match="malformed"):
        Namespace({}, Assignments(shares_memory=True)).evaluate(parts=parts, arrivals=arrivals)
