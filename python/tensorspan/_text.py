_MAX_TEXT = 1 << 20


def printable(text: str) -> str:
    """Gives text that any message can carry: well-formed, and of bounded length."""
    if len(text) > _MAX_TEXT:
        text = f"{text[: _MAX_TEXT // 2]} ... {text[-_MAX_TEXT // 2 :]}"
    return text.encode(errors="backslashreplace").decode()
