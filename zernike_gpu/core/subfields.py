"""Which labels, by their names, make up a whole hippocampus, amygdala or subfield."""

import re
from collections.abc import Mapping

_IN_HEAD_AND_BODY = [
    "presubiculum",
    "subiculum",
    "ca1",
    "ca3",
    "ca4",
    "gc_ml_dg",
    "molecular_layer_hp",
]
"""FreeSurfer 7 divides each of these in two."""
_NUCLEI = {
    *(f"{name}_nucleus" for name in ("lateral", "basolateral", "basal", "accessory_basal")),
    *(f"{name}_nucleus" for name in ("central", "centromedial", "medial", "cortical")),
    "paralaminar_nucleus",
    "corticoamygdaloid_transitio",  # So FreeSurfer spells it.
    "anterior_amygdaloid_area_aaa",
}

# The words of FreeSurfer's, HippUnfold's and ASHS's names.
_SUBFIELD = re.compile(r"ca\d+|dg|dentate|(para|pre|pro)?subiculum|srlm|hp|hippocamp(us|al)")
_OTHER_PART = re.compile(r"sub|hata|fimbria|head|body|tail|uncus")
_QUALIFIER = re.compile(r"\d|and|or|gyrus|gc|ml|molecular|layer|dark|band|anterior|posterior")
_NOT_TISSUE = re.compile(r"fissure|sulcus|cysts?")


def wholes_among(names: Mapping[int, str]) -> dict[str, list[int]]:
    """The labels of each structure that is labelled in parts.

    Args:
        names: Each label's name, in lower case with underscores, and without its side.

    >>> wholes_among({215: "hippocampal_fissure", 226: "hp_tail", 237: "ca1_head", 238: "ca1_body"})
    {'ca1': [237, 238], 'hippocampus': [226, 237, 238]}
    """
    known = set(names.values())
    wholes = {}
    for subfield in _IN_HEAD_AND_BODY:
        if f"{subfield}_head" in known:
            own = (subfield, f"{subfield}_head", f"{subfield}_body")
            wholes[subfield] = [label for label, name in names.items() if name in own]
    has_parts = not known.isdisjoint(["ca1", "ca1_head", "anterior_hippocampus"])
    if has_parts and "hippocampus" not in known and (labels := _hippocampus(names)):
        wholes["hippocampus"] = labels
    if "accessory_basal_nucleus" in known and "amygdala" not in known:
        wholes["amygdala"] = [label for label, name in names.items() if name in _NUCLEI]
    return wholes


def _hippocampus(names: Mapping[int, str]) -> list[int]:
    """No labels if any name is in doubt, since a whole that lacks a part would pass unnoticed."""
    labels = []
    for label, name in names.items():
        words = [word for word in name.split("_") if not _QUALIFIER.fullmatch(word)]
        if not words or any(map(_NOT_TISSUE.fullmatch, words)):
            continue
        if all(_SUBFIELD.fullmatch(word) or _OTHER_PART.fullmatch(word) for word in words):
            labels.append(label)
        elif any(map(_SUBFIELD.fullmatch, words)):
            return []
    return labels
