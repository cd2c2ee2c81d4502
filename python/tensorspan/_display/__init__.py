"""What notebooks show. The core renders it, so Python and JavaScript kernels show the same."""


class Displayed:
    """The methods that IPython looks for. The extension is imported on use."""

    __slots__ = ()

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        from .render import render_tensor

        return render_tensor(self)

    def _repr_html_(self) -> str:
        return self._repr_mimebundle_()["text/html"]
