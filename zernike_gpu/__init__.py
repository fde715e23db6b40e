"""3D Zernike shape descriptors of brain segmentations, on an NVIDIA GPU or on NumPy.

Names load on first use, so that importing the package is quick and touches no GPU. The stub
beside this file lists them.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
