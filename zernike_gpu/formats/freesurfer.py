"""FreeSurfer's label numbers."""

import re
from functools import cache
from pathlib import Path

_PAIRED = {
    "cerebral_white_matter": (2, 41),
    "cerebral_cortex": (3, 42),
    "lateral_ventricle": (4, 43),
    "inf_lat_vent": (5, 44),
    "cerebellum_white_matter": (7, 46),
    "cerebellum_cortex": (8, 47),
    "thalamus": (10, 49),
    "caudate": (11, 50),
    "putamen": (12, 51),
    "pallidum": (13, 52),
    "hippocampus": (17, 53),
    "amygdala": (18, 54),
    "lesion": (25, 57),
    "accumbens_area": (26, 58),
    "ventraldc": (28, 60),
    "vessel": (30, 62),
    "choroid_plexus": (31, 63),
    "wm_hypointensities": (78, 79),
    "non_wm_hypointensities": (81, 82),
    "unsegmentedwhitematter": (5001, 5002),
}
# Names of consecutive labels, by the first one's number.
_RUNS = {
    14: "3rd_ventricle 4th_ventricle brain_stem",
    24: "csf",
    72: "5th_ventricle",
    77: "wm_hypointensities",
    80: "non_wm_hypointensities",
    85: "optic_chiasm",
    173: "midbrain pons medulla",
    178: "scp",
    203: "parasubiculum presubiculum subiculum ca1 ca2 ca3 ca4 gc_ml_dg hata fimbria",
    214: "molecular_layer_hp hippocampal_fissure",
    226: "hp_tail",
    231: "hp_body hp_head presubiculum_head presubiculum_body subiculum_head subiculum_body "
    "ca1_head ca1_body ca3_head ca3_body ca4_head ca4_body gc_ml_dg_head gc_ml_dg_body "
    "molecular_layer_hp_head molecular_layer_hp_body",
    251: "cc_posterior cc_mid_posterior cc_central cc_mid_anterior cc_anterior",
    7001: "lateral_nucleus basolateral_nucleus basal_nucleus centromedial_nucleus central_nucleus "
    "medial_nucleus cortical_nucleus accessory_basal_nucleus corticoamygdaloid_transitio "
    "anterior_amygdaloid_area_aaa",
    7015: "paralaminar_nucleus",
}
_DESIKAN_KILLIANY = (
    "unknown bankssts caudalanteriorcingulate caudalmiddlefrontal corpuscallosum cuneus entorhinal "
    "fusiform inferiorparietal inferiortemporal isthmuscingulate lateraloccipital "
    "lateralorbitofrontal lingual medialorbitofrontal middletemporal parahippocampal paracentral "
    "parsopercularis parsorbitalis parstriangularis pericalcarine postcentral posteriorcingulate "
    "precentral precuneus rostralanteriorcingulate rostralmiddlefrontal superiorfrontal "
    "superiorparietal superiortemporal supramarginal frontalpole temporalpole transversetemporal "
    "insula"
)
_PARCELS = {1000: "ctx_lh", 2000: "ctx_rh", 3000: "wm_lh", 4000: "wm_rh"}
_OWN_FILES = re.compile(
    r"(?<![a-z])((aparc|dkt)?aseg|wmparc|synthseg|firstseg|(hipposf|hippoamyg|brainstemss)labels)"
    r"(?![a-z])"
)
SUBFIELD_LABELS = frozenset(
    [*range(203, 213), 214, 215, 226, *range(231, 247), *range(7001, 7011), 7015]
)
"""Those of the hippocampal subfields, the fissure and the amygdala's nuclei."""


@cache
def label_names() -> dict[int, str]:
    """The aseg, Desikan-Killiany and white-matter parcels, subfields, and amygdala nuclei."""
    names: dict[int, str] = {}
    for name, (left, right) in _PAIRED.items():
        names |= {left: f"left_{name}", right: f"right_{name}"}
    for first, run in _RUNS.items():
        names.update(enumerate(run.split(), first))
    for first, prefix in _PARCELS.items():
        names.update(enumerate((f"{prefix}_{name}" for name in _DESIKAN_KILLIANY.split()), first))
    return names


def numbers_like_freesurfer(path: Path) -> bool:
    """Whether a file is named as FreeSurfer and its kin name their segmentations."""
    return _OWN_FILES.search(path.name.lower()) is not None


def is_subfields_file(path: Path) -> bool:
    """Whether `path` is named as a map of hippocampal subfields, of any version.

    >>> is_subfields_file(Path("lh.hippoAmygLabels-T1.v22.CA.mgz"))
    True
    """
    return re.search("hippo(sf|amyg)labels", path.name.lower()) is not None
