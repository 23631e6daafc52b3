"""What the OpenAPI document says of requests and answers. Results are written by `Result.to_dict`."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FILES = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {
                "schema": {
                    "type": "object",
                    "required": ["files"],
                    "properties": {
                        "files": {"type": "array", "items": {"type": "string", "format": "binary"}}
                    },
                }
            }
        },
    }
}


class Open(BaseModel):
    """Later releases may add keys."""

    model_config = ConfigDict(extra="allow")


class Box(Open):
    """In the file's own pixels, from its top left corner."""

    x: int
    y: int
    width: int
    height: int
    score: float
    level: int | None = Field(None, description="In an image: the heat, of 255, that the region exceeds.")
    slice: int | None = Field(None, description="In a volume: counted from 0 at the feet.")
    z_mm: float | None = None
    diameter_mm: float | None = None
    position_mm: list[float] | None = Field(None, description="The patient's left, back and head.")
    malignancy: float | None = None


class HeatMap(Open):
    """The network's map, row by row, and the rectangle of the file that it covers."""

    x: float
    y: float
    width: float
    height: float
    values: list[list[float]]


class Finding(Open):
    name: str
    probability: float
    threshold: float
    positive: bool
    reliable: bool = Field(description="False if the finding is not assessed.")
    boxes: list[Box]
    heatmap: HeatMap | None = None
    slice: int | None = Field(None, description="In a volume: the slice that the heat map lies on.")
    slice_probabilities: list[float | None] | None = None


class Outline(Open):
    points: list[list[int]]
    slice: int | None


class SimilarCase(Open):
    label: str
    similarity: float
    path: None


class Result(Open):
    path: str = Field(description="The uploaded name; for a CT series, that of its folder.")
    status: Literal["ok", "refused", "error"]
    reason: str | None = Field(None, description="Why the input was refused or could not be read.")
    note: str | None = None
    width: int | None
    height: int | None
    model: str
    findings: list[Finding]
    slices: int | None = None
    outlines: list[Outline] | None = None
    similar: list[SimilarCase] | None = None


class Model(Open):
    name: str
    default: bool
    bundled: bool
    classes: list[str]
    not_assessed: list[str]


class Health(Open):
    status: Literal["ok"]
    version: str
    limits: dict[str, int | float]


class Refusal(BaseModel):
    detail: str


def refusals(*reasons: tuple[int, str]) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Refusal, "description": reason} for status, reason in reasons}
