"""What a model file's numbers and lists must satisfy."""

from typing import Annotated

from msgspec import Meta

Count = Annotated[int, Meta(ge=0, le=2**53)]
Size = Annotated[float, Meta(ge=0)]


def check_same_length(*lists: object) -> None:
    if len({len(each) for each in lists if isinstance(each, list)}) > 1:
        raise ValueError("lists that belong together differ in length")
