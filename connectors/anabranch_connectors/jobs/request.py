"""What a user asks for, and the checked task that it becomes."""

import re
from pathlib import PurePath
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from anabranch.analysis import Options, checked
from anabranch.errors import InputError
from anabranch.registry import load_analysis
from anabranch_connectors.jobs.options import with_lists

if TYPE_CHECKING:
    from anabranch.fields import Selection

MAX_FILES = 1_000
JOB_ID = r"^[0-9a-f]{12}$"
RESULT, SUMMARY, REPORT = "result.nc", "summary.json", "report.html"
RESULT_OF = "the result of job "

Text = Annotated[str, Field(max_length=4_096, pattern=r"^[^\x00]*$")]
Pairs = Annotated[list[Text], Field(max_length=32)]


class Choice(BaseModel):
    """The part of an input to use, and what its file leaves unsaid, as typed."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    fields: Text | None = Field(
        default=None, description="The variables to use: U,V for a vector field.", examples=["u10,v10"]
    )
    select: Pairs = Field(
        default=[], description="A coordinate's value, or a range FIRST..LAST.", examples=[["level=500"]]
    )
    index: Pairs = Field(
        default=[], description="A position from 0, or a slice START:STOP.", examples=[["time=0"]]
    )
    region: Text | None = Field(
        default=None, description="X0,X1,Y0,Y1[,Z0,Z1], or west,east,south,north.", examples=["-30,40,35,70"]
    )
    mask: Text | None = Field(
        default=None, description="A variable that is 0 where data are left out.", examples=["sea"]
    )
    axis: Pairs = Field(
        default=[], description="Which dimension is member, time, z, y or x.", examples=[["member=run"]]
    )
    units: Pairs = Field(
        default=[], description="Units that the file lacks, or has wrong.", examples=[["timestep=hours"]]
    )

    def chosen(self) -> dict[str, Any]:
        """The parts that were given."""
        return self.model_dump(include=set(Choice.model_fields), exclude_defaults=True)

    def selection(self) -> "Selection":
        from anabranch.fields import Selection  # It loads xarray, which the web process seldom needs.

        return Selection.parse(
            self.select, self.index, self.region, self.fields, self.axis, self.units, self.mask
        )


class JobRequest(Choice):
    """An analysis and one input: an example, files (uploaded or named), or another job's result or input."""

    analysis: Text
    example: Text | None = Field(default=None, description="The name of a built-in input.")
    files: list[Text] = Field(
        default=[], max_length=MAX_FILES, description="Files in the service's allowed folders."
    )
    job: str | None = Field(
        default=None, pattern=JOB_ID, description="A finished job whose result is the input."
    )
    input_of: str | None = Field(
        default=None, pattern=JOB_ID, description="A job whose input is taken again, with no new upload."
    )
    reference_of: str | None = Field(
        default=None, pattern=JOB_ID, description="A job whose second input is taken again."
    )
    reference: list[Text] = Field(
        default=[], max_length=MAX_FILES, description="The files of a second input."
    )
    options: dict[str, Any] = {}

    @field_validator("options")
    @classmethod
    def _flat(cls, options: dict[str, Any]) -> dict[str, Any]:
        for value in options.values():
            items = value if isinstance(value, list) else [value]
            if any(isinstance(item, dict | list) for item in items):
                raise ValueError("an option takes a plain value, or a list of them")
        return options


class InputFile(BaseModel):
    """A file or a Zarr folder. A relative path starts at the job's folder, wherever that is mounted."""

    path: str
    stamp: str


class Task(Choice):
    """All that is needed to run an analysis, or to open its input again."""

    analysis: str
    source: str = Field(description="The input, in words.")
    example: str | None = None
    files: list[InputFile] = []
    reference: list[InputFile] = []
    options: dict[str, Any]

    @property
    def stem(self) -> str:
        """The input in a word that is safe in a file's name."""
        name = self.example or PurePath(self.files[0].path).name
        if self.source.startswith(RESULT_OF):
            name = f"job-{self.source.removeprefix(RESULT_OF)}"
        return re.sub(r"[^\w.+-]+", "_", PurePath(name.removesuffix(".gz")).stem)[:60].strip("._-") or "input"

    def typed_options(self) -> Options:
        return checked(load_analysis(self.analysis).options, self.options)


def drafted(
    request: JobRequest, files: list[InputFile], reference: list[InputFile], source: str | None = None
) -> Task:
    """A task whose options are still as they were given. `source` describes the files."""
    named = _names(files) if request.example is None else f"the {request.example} example"
    given = request.model_dump(include={"analysis", "example", "options", *Choice.model_fields})
    return Task(**given, source=source or named, files=files, reference=reference)


def completed(draft: Task) -> Task:
    """Checks a task against its analysis, and fills in every option."""
    analysis = load_analysis(draft.analysis)
    examples = ", ".join(analysis.examples)
    if not draft.files and draft.example is None:
        raise InputError(f"There is no input. Give files, or one of the examples: {examples}.")
    if draft.files and draft.example is not None:
        raise InputError("There are both files and an example. Give one or the other.")
    if draft.reference and analysis.reference is None:
        raise InputError(f"The {draft.analysis} analysis takes no reference.")
    options = with_lists(analysis.options, draft.options)
    if draft.example is not None:
        if draft.example not in analysis.examples:
            raise InputError(f'No example is named "{draft.example}". Choose one of {examples}.')
        options = {**analysis.examples[draft.example].options, **options}
    return draft.model_copy(update={"options": checked(analysis.options, options).model_dump(mode="json")})


def _names(files: list[InputFile]) -> str:
    names = ", ".join(PurePath(file.path).name for file in files[:3])
    return names if len(files) <= 3 else f"{names} and {len(files) - 3} more"
