"""HippUnfold's label numbers, which depend on the atlas that a file's name states."""

import re
from pathlib import Path

_SUBFIELDS = re.compile(r"sub-.*_hemi-[LR]_(.*_)?desc-subfields_(.*_)?dseg\.")
_HISTOLOGY = {
    1: "subiculum",
    2: "ca1",
    3: "ca2",
    4: "ca3",
    5: "ca4",
    6: "dentate_gyrus",
    7: "srlm",
    8: "cysts",
}
LABEL_NAMES = {
    "bigbrain": _HISTOLOGY,
    "multihist7": _HISTOLOGY,
    "magdeburg": {
        1: "ca1",
        2: "ca2",
        3: "dentate_gyrus",
        4: "ca3",
        5: "tail",
        8: "subiculum",
        9: "srlm",
        10: "cysts",
    },
    "freesurfer": {
        203: "parasubiculum",
        204: "presubiculum",
        205: "subiculum",
        206: "ca1",
        208: "ca3",
        209: "ca4_and_dentate_gyrus",
        226: "tail",
        227: "srlm",
        228: "cysts",
    },
}
"""By atlas."""


def atlas_of(path: Path) -> str | None:
    """The atlas of the file at `path`, if it is named as HippUnfold's maps of subfields are.

    >>> atlas_of(Path("sub-1_hemi-L_space-T1w_desc-subfields_atlas-multihist7_dseg.nii.gz"))
    'multihist7'
    """
    if not _SUBFIELDS.match(path.name):
        return None
    stated = re.search(r"_atlas-([^_]+)", path.name)
    return stated[1] if stated else "bigbrain"  # Early versions had no other.
