from .errors import DeviceError as DeviceError
from .errors import FileError as FileError
from .errors import SettingsError as SettingsError
from .errors import ShapeError as ShapeError
from .errors import ZernikeError as ZernikeError
from .estimators import DqdaClassifier as DqdaClassifier
from .estimators import RidgeClassifier as RidgeClassifier
from .estimators import SvmClassifier as SvmClassifier
from .estimators import ZernikeDescriptors as ZernikeDescriptors
from .features.texture.api import TEXTURE_FEATURES as TEXTURE_FEATURES
from .features.texture.api import texture_features as texture_features
from .kernels.selection import select_device as select_device
from .moments.api import GeometricMoments as GeometricMoments
from .moments.api import ZernikeMoments as ZernikeMoments
from .moments.api import descriptor_indices as descriptor_indices
from .moments.api import descriptors as descriptors
from .moments.api import geometric_moments as geometric_moments
from .moments.api import zernike_moments as zernike_moments
from .moments.reconstruction import Reconstruction as Reconstruction
from .pipeline.api import extract as extract
from .qc.report import quality_report as quality_report
from .rebuilding.api import reconstruct as reconstruct
from .shapes.mask import Mask as Mask
from .shapes.mending import repair as repair
from .shapes.mesh import Mesh as Mesh
from .shapes.mesh import MeshBatch as MeshBatch

__version__: str
