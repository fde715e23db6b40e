"""PET's options."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from zernike_gpu.core.regions import parse_regions
from zernike_gpu.features.options import Options, as_texts, option


@dataclass(frozen=True)
class PetOptions(Options):
    pet_window: list[str] | None = option(  # noqa: RUF009 (It is a field.)
        None,
        metavar="[TRACER=]FROM-TO",
        help="Minutes after injection to average. [default: fdg=40-60, pib=30-90]",
    )
    pet_region: list[str] | None = option(  # noqa: RUF009
        None, metavar="NAME[=1+2]", help="As --region, for PET. [default: the study's six]"
    )
    pet_reference: str | None = option(
        None, metavar="NAME|1+2", help="The reference region. [default: cerebellar cortex]"
    )
    register_pet: bool | None = option(
        None,
        help="Insist on registering PET to a T1; or trust the headers. "
        "[default: register to the T1, or else to the labels]",
    )

    @classmethod
    def plain(cls, given: dict[str, Any]) -> dict[str, Any]:
        plain = dict(given)
        if "pet_window" in given:
            plain["pet_window"] = as_texts(given["pet_window"])
        if "pet_region" in given:
            plain["pet_region"] = as_texts(parse_regions(given["pet_region"]))
        if "pet_reference" in given:
            terms = given["pet_reference"]
            is_many = isinstance(terms, Iterable)
            plain["pet_reference"] = "+".join(as_texts(terms)) if is_many else str(terms)
        if "register_pet" in given:
            plain["register_pet"] = bool(given["register_pet"])
        return plain
