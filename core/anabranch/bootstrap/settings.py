"""The method's options and limits."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from anabranch.analysis import Options, checked
from anabranch.errors import InputError

DEFAULT_BLOCK = 19
SMALLEST_BLOCK = 5  # a sector of a 3 x 3 block holds one node, so resampling it changes nothing
MOST_JOINT = 2_000  # dots in the joint MDS plot
MOST_BOXES = 100
MOST_PLACED = 500  # realizations in the MDS plot; more would only hide each other
SAMPLED_NODES = 4096  # over all times; they give the distances between realizations
NODES_IN_WORK = 16_000_000  # over all threads, which bounds their memory on a large grid


class BootstrapSettings(Options):
    """In the paper's symbols, `count` is R, `block` is l, `rate` is lambda and `smoothing` is sigma.

    >>> from anabranch.bootstrap import analyze
    >>> from anabranch.bootstrap.examples import vortices
    >>> analyze(vortices(), BootstrapSettings(count=5, seed=1)).sizes["member"]
    5
    """

    count: int = Field(default=100, ge=1, le=1_000_000, description="How many realizations to draw.")
    seed: int = Field(default=0, ge=0, lt=2**63, description="The same seed gives the same realizations.")
    block: int | None = Field(
        default=None,
        ge=SMALLEST_BLOCK,
        le=127,
        description="A resampled block's side in nodes, odd. By default 19, or less on a small grid.",
    )
    rate: float = Field(
        default=0.9, ge=0, le=10, description="The blocks' total area, as a share of the grid's."
    )
    smoothing: float = Field(
        default=2.0, ge=0, le=32, description="The Gaussian's standard deviation, in nodes."
    )
    spread: float | None = Field(
        default=None,
        gt=0,
        description="A known RMS error of the vector, in the field's units, to draw the realizations with.",
    )
    fit: bool = Field(
        default=False, description="Scale the realizations to the spread of the reference ensemble."
    )
    form: Literal["centred", "paper", "noise"] | None = Field(
        default=None,
        description="Resample blocks, centred on the field or in the paper's biased form, or draw the "
        "field's own noise. By default centred, or noise if a spread is given.",
    )
    circulation: list[float] = Field(
        default=[],
        max_length=4 * MOST_BOXES,
        description="X0,X1,Y0,Y1 of a box, to get the circulation round it and its error. More may follow.",
    )
    joint: int = Field(
        default=0,
        ge=0,
        le=MOST_PLACED,
        description="Realizations to draw from each member of the reference, for a joint MDS plot.",
    )
    realizations: bool = Field(
        default=True, description="Keep the realizations in the result, and not only their maps."
    )

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.block is not None and self.block % 2 == 0:
            raise ValueError(f"block is {self.block}, but a block needs a centre. Use {self.block + 1}.")
        if self.fit and self.spread is not None:
            raise ValueError("fit and spread both set the spread. Use one of them.")
        if len(self.circulation) % 4:
            raise ValueError(f"circulation has {len(self.circulation)} numbers, but a box is X0,X1,Y0,Y1.")
        return self

    @property
    def boxes(self) -> list[list[float]]:
        return [self.circulation[start : start + 4] for start in range(0, len(self.circulation), 4)]

    @property
    def drawn_form(self) -> str:
        """A stated error needs realizations with the noise's own pattern and correlation to be one."""
        return self.form or ("centred" if self.spread is None else "noise")

    def changed(self, **options: Any) -> "BootstrapSettings":
        """A copy with `options` applied. A wrong one raises `InputError`."""
        return checked(BootstrapSettings, self.model_dump() | options)

    def block_for(self, shape: tuple[int, ...]) -> int:
        """The block's side on a grid of this shape."""
        side, needed = min(shape), self.block or SMALLEST_BLOCK
        if side < needed:
            way_out = "Lower block." if side >= SMALLEST_BLOCK else "Choose a larger region."
            raise InputError(
                f"The grid has {shape[1]} x {shape[0]} nodes, but a block needs {needed} along each side. "
                + way_out
            )
        return self.block or min(DEFAULT_BLOCK, side - 1 + side % 2)
