"""cuML's SVC where it differs from scikit-learn's, which does the arithmetic."""


class MockSvc:
    stalls_after = None
    """Iterations after which the solver sees no progress, and stops without a word."""
    free_mib = 500

    def __init__(self, *, C, kernel, tol, max_iter, output_type, gamma="scale", cache_size=1024.0):
        assert output_type == "numpy"
        self.gamma, self.cache_size = gamma, cache_size
        self.options = {"C": C, "kernel": kernel, "tol": tol}
        self.max_iter = self.stalls_after or max_iter

    def fit(self, X, y, sample_weight=None):
        from sklearn.svm import SVC

        if self.cache_size > self.free_mib:
            raise MemoryError("std::bad_alloc: out_of_memory")
        if self.gamma == "scale":
            self.gamma = 1 / (X.shape[1] * float(X.var()))
        model = SVC(max_iter=self.max_iter, **self.options).fit(X, y, sample_weight)
        self.coef_, self.dual_coef_ = model.coef_, model.dual_coef_
        self.intercept_, self.n_iter_ = model.intercept_, model.n_iter_
        return self
