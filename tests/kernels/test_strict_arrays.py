"""The host shim refuses what CuPy refuses, and allows what it allows."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from zernike_gpu.kernels.device import CPU
from zernike_gpu.kernels.packed import Grids
from zernike_gpu.kernels.specks import drop_specks

HOST = np.array([[4.0, 1.0], [1.0, 3.0]])
STACK = np.array([HOST, 2 * HOST, 3 * HOST])

# Each takes the array module and HOST on the device. With a GPU, both lists also test CuPy itself.
MISTAKES = {
    "an implicit download": (lambda xp, x: np.asarray(x), "Implicit conversion"),
    "a download into a host array": (lambda xp, x: HOST.copy().__setitem__(0, x[0]), "Implicit"),
    "a device index of a host array": (lambda xp, x: HOST[x.argmax(0)], "Implicit conversion"),
    "a host operand": (lambda xp, x: x * HOST, "Unsupported type"),
    "a host operand on the left": (lambda xp, x: HOST - x, "Unsupported type"),
    "a host argument": (lambda xp, x: xp.where(x > 1, HOST, 0), "Unsupported type"),
    "a host array among others": (lambda xp, x: xp.concatenate([x, HOST]), "numpy|cupy arrays"),
    "a host array into a slice": (lambda xp, x: x.__setitem__(0, HOST[0]), "non-scalar"),
    "a list for an array": (lambda xp, x: xp.maximum(x, [1, 2]), "Unsupported type"),
    "a reduction as an integer": (lambda xp, x: range((x > 1).sum()), "as an integer"),
    "an element as a float": (lambda xp, x: round(x[0, 0], 2), "__round__"),
    "a function that is missing": (lambda xp, x: xp.nanquantile(x, 0.5), "nanquantile"),
    "a keyword that is missing": (lambda xp, x: x.max(initial=0), "initial"),
    "a ufunc's mask": (lambda xp, x: xp.divide(1, x, out=x, where=x > 1), "where"),
    "a ufunc's missing method": (lambda xp, x: xp.maximum.accumulate(x), "not supported"),
    "a scatter of bytes": (lambda xp, x: xp.add.at(x.astype("u1"), [0], 1), "only supports"),
    "a kind of sort": (lambda xp, x: xp.sort(x, kind="mergesort"), "kind can only be"),
    "a named result": (lambda xp, x: xp.linalg.eigh(x).eigenvalues, "eigenvalues"),
    "a broadcast solve": (lambda xp, x: xp.linalg.solve(xp.asarray(STACK), x), "must have"),
    "text": (lambda xp, x: xp.asarray(["left"]), "Unsupported dtype"),
}
ALLOWED = {
    "a host index": lambda xp, x: x[np.array([1, 1, 0])],
    "a host mask": lambda xp, x: x[HOST > 2],
    "a list as an index": lambda xp, x: x[[0, 1], [1, 1]],
    "a NumPy scalar": lambda xp, x: np.float32(2) * x + np.int64(1),
    "NumPy's ufuncs": lambda xp, x: np.sqrt(x),
    "NumPy's functions": lambda xp, x: np.concatenate([x, x], axis=1),
    "a device scalar as a bound": lambda xp, x: x[: (x > 3).sum()],
    "a reduction": lambda xp, x: x.sum(),
    "a count": lambda xp, x: xp.count_nonzero(x > 1),
    "a host operand of einsum": lambda xp, x: xp.einsum("ij,jk->ki", x, HOST),
    "a keyword in another place": lambda xp, x: xp.argmax(x, 1, keepdims=True),
    "values along an axis": lambda xp, x: xp.take_along_axis(x, xp.argsort(x, axis=1), axis=1),
    "stacked solves": lambda xp, x: xp.linalg.solve(xp.asarray(STACK), xp.stack([x, x.T, -x])),
    "stacked inverses": lambda xp, x: xp.linalg.inv(xp.asarray(STACK)),
    "stacked factors": lambda xp, x: xp.linalg.cholesky(xp.asarray(STACK)),
    "stacked eigenvalues": lambda xp, x: xp.linalg.eigh(xp.asarray(STACK))[0],
    "stacked singular values": lambda xp, x: xp.linalg.svd(xp.asarray(STACK), compute_uv=False),
    "stacked triangles": lambda xp, x: abs(xp.linalg.qr(xp.asarray(STACK))[1]),
}


@pytest.mark.parametrize(("mistake", "message"), MISTAKES.values(), ids=MISTAKES)
def test_mistakes_that_numpy_passes_are_caught(gpu, mistake, message):
    mistake(np, HOST.copy())
    with pytest.raises((TypeError, ValueError, AttributeError, NotImplementedError), match=message):
        mistake(gpu.xp, gpu.put(HOST))


@pytest.mark.parametrize("use", ALLOWED.values(), ids=ALLOWED)
def test_what_cupy_allows_gives_numpys_result_on_the_device(gpu, use):
    result = use(gpu.xp, gpu.put(HOST))
    assert isinstance(result, gpu.xp.ndarray)
    np.testing.assert_allclose(gpu.get(result), use(np, HOST), rtol=1e-12, strict=True)


def test_a_kernel_refuses_a_host_array(gpu):
    on_host = Grids(np.ones(8, bool), sizes=np.array([[2, 2, 2]]), linear=np.eye(3)[None])
    assert drop_specks(CPU, on_host).tolist() == [[8, 1, 8, 8]]
    with pytest.raises(TypeError, match=r"numpy\.ndarray"):
        drop_specks(gpu, on_host)


def test_transfers_copy_and_elements_are_views(gpu):
    host = HOST.copy()
    x = gpu.put(host)
    element, before = x[0, 0], gpu.get_later(x)
    x[np.array([0])] = np.array([7.0, 8.0])
    assert (host == HOST).all()
    assert (before() == HOST).all()
    assert float(element) == 7


def test_new_arrays_are_in_c_order_and_views_are_not(gpu):
    turned = gpu.put(HOST).T
    assert not turned.flags.c_contiguous
    assert (turned + 1).flags.c_contiguous
    assert gpu.xp.where(turned > 1, turned, 0).flags.c_contiguous


def test_a_singular_matrix_gives_rubbish_in_silence(gpu):
    inverses = gpu.get(gpu.xp.linalg.inv(gpu.put(np.array([HOST, 0 * HOST]))))
    assert inverses[0] @ HOST == pytest.approx(np.eye(2))
    assert not np.isfinite(inverses[1]).all()


@pytest.mark.skipif(not find_spec("cupy"), reason="needs CuPy's wheel, though no GPU")
def test_the_table_of_functions_is_cupys():
    command = [sys.executable, "-m", "tests.support.check_cupy_api"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
