from .._errors import TensorspanError


def refusal(module: str, cause: str, advice: str = "Do that in the pool's setup") -> TensorspanError:
    """`cause` completes a sentence whose subject is the import of `module`."""
    return TensorspanError(
        "ERR_UNSUPPORTED",
        f'Cannot preload "{module}", since importing it {cause}. {advice}, or take the module out of preload.',
    )
