from .change import rates_of_change as rates_of_change
from .prediction import predict as predict
from .solvers import SvmGrid as SvmGrid
from .solvers import svm_grid as svm_grid
from .stats import run_stats as run_stats
from .study import Study as Study
from .study import run_study as run_study
