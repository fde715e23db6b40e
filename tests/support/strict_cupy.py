"""Arrays and functions that compute with NumPy, but allow only what CuPy allows.

`cupy` here stands in for the module, with the names and parameters in `cupy_api.py`. It departs
from CuPy twice, both times to expose faults: fresh memory holds NaN, and an index that is out of
range raises where CuPy wraps it round.
"""

import inspect
from functools import partialmethod
from types import SimpleNamespace

import numpy as np

from . import cupy_api

_SCALARS = (bool, int, float, complex, np.generic)
_KEEP_ORDER = {"array", "asarray", "asfortranarray", "astype", "copy"}
_KEEP_ORDER |= {"empty_like", "full_like", "ones_like", "zeros_like"}
_COLUMN_MAJOR = {"eigh", "qr", "solve"}  # cuSOLVER's order, in which no kernel can read them.
_SCATTERED_TYPES = {
    "add": "int32 int64 uint32 uint64 float16 float32 float64",
    "subtract": "int32 uint32",
    "maximum": "int32 int64 uint32 uint64 float32 float64",
    "minimum": "int32 int64 uint32 uint64 float32 float64",
    "bitwise_and": "int32 int64 uint32 uint64",
    "bitwise_or": "int32 int64 uint32 uint64",
    "bitwise_xor": "int32 int64 uint32 uint64",
}


class DeviceArray:
    """A `cupy.ndarray`. Its methods and operators are added at the end of this module."""

    __slots__ = ("memory",)
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, memory):
        if memory.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {memory.dtype}")
        self.memory = memory

    def get(self):
        return self.memory.copy()

    @property
    def flags(self):
        flags = self.memory.flags
        return SimpleNamespace(c_contiguous=flags.c_contiguous, f_contiguous=flags.f_contiguous)

    @property
    def __cuda_array_interface__(self):
        return self.memory.__array_interface__

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **options):
        """NumPy hands its ufuncs over, so that `np.sqrt(x)` stays on the device."""
        if ufunc.__name__ not in vars(cupy):
            return NotImplemented
        if "out" in options:
            (options["out"],) = options["out"]
        function = getattr(cupy, ufunc.__name__)
        return (function if method == "__call__" else getattr(function, method))(*inputs, **options)

    def __array_function__(self, function, types, args, kwargs):
        module = {"numpy": cupy, "numpy.linalg": cupy.linalg}.get(function.__module__)
        if module is None or function.__name__ not in vars(module):
            return NotImplemented
        return getattr(module, function.__name__)(*args, **kwargs)

    def __getitem__(self, index):
        index, has_arrays = _index(index)
        part = self.memory[index]
        return DeviceArray(np.asarray(part, order="C") if has_arrays else part)

    def __setitem__(self, index, value):
        index, has_arrays = _index(index)
        if not (has_arrays or isinstance(value, DeviceArray) or np.ndim(value) == 0):
            raise ValueError("non-scalar numpy.ndarray cannot be used for fill")
        with np.errstate(all="ignore"):
            self.memory[index] = _memory(value)

    def __len__(self):
        return len(self.memory)

    def __iter__(self):
        return (self[row] for row in range(len(self)))

    def __bool__(self):
        return bool(self.memory)

    def __int__(self):
        return int(self.memory)

    def __float__(self):
        return float(self.memory)

    def __complex__(self):
        return complex(self.memory)

    def __format__(self, specification):
        return format(self.memory, specification)

    def __repr__(self):
        return repr(self.memory)


def _memory(value):
    """What NumPy computes on, in place of each device array in a value."""
    if isinstance(value, DeviceArray):
        return value.memory
    if type(value) in (list, tuple):
        return type(value)(map(_memory, value))
    return value


def _index(index):
    """NumPy's index for a device array, and whether it holds arrays. Host arrays are allowed."""
    parts, has_arrays = [], False
    for part in index if isinstance(index, tuple) else (index,):
        if isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            part = slice(*(int(n) if isinstance(n, DeviceArray) else n for n in bounds))
        has_arrays |= isinstance(part, DeviceArray | np.ndarray | list | tuple | range)
        parts.append(_memory(part))
    if not any(part is Ellipsis for part in parts):
        parts.append(Ellipsis)  # One element is then a 0-d view, not a scalar.
    return tuple(parts), has_arrays


def _argument(value, role, where):
    """NumPy's argument for CuPy's, after checking it against its role in `cupy_api.py`."""
    if role == cupy_api.Arrays:
        if isinstance(value, DeviceArray):
            return value.memory
        return [_argument(each, cupy_api.Array, where) for each in value]
    if role == cupy_api.Uploaded and isinstance(value, np.ndarray):
        return np.array(value)  # An upload shares no memory with the host.
    if role == cupy_api.Uploaded or isinstance(value, DeviceArray):
        return _memory(value)
    if value is None or (role == cupy_api.Operand and isinstance(value, _SCALARS)):
        return value
    if role == cupy_api.Counts and not isinstance(value, np.ndarray):
        return value
    kind = f"{type(value).__module__}.{type(value).__name__}".removeprefix("builtins.")
    raise TypeError(f"Unsupported type {kind}: {where} takes {role}")


def _on_device(result, arrange):
    """Each array and scalar in a result as a device array. Named tuples become plain ones."""
    if isinstance(result, np.ndarray | np.generic):
        return DeviceArray(arrange(np.asarray(result)))
    if isinstance(result, tuple | list):
        parts = [_on_device(each, arrange) for each in result]
        return parts if isinstance(result, list) else tuple(parts)
    return result


def _arrangement(name, given):
    """How CuPy lays a function's result out. New arrays are in C order, whatever came in."""

    def arrange(array):
        if name in _COLUMN_MAJOR and array.ndim > 1:
            return np.ascontiguousarray(array.mT).mT
        if array.flags.c_contiguous or name in _KEEP_ORDER or "order" in given:
            return array
        inputs = [_memory(value) for value in given.values()]
        inputs += [each for value in inputs if isinstance(value, tuple) for each in value]
        arrays = [value for value in inputs if isinstance(value, np.ndarray)]
        is_view = any(np.may_share_memory(array, each) for each in arrays)
        return array if is_view else np.ascontiguousarray(array)

    return arrange


def _strict(stub, compute):
    """The function that `stub` describes, which leaves the arithmetic to `compute`."""
    signature, name = inspect.signature(stub), stub.__name__

    def function(*args, **kwargs):
        try:
            given = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{stub.__qualname__}: {error}") from None
        positional, named = [], {}
        for key, value in given.items():
            parameter = signature.parameters[key]
            role = cupy_api.Array if key == "self" else parameter.annotation
            values = value if parameter.kind == parameter.VAR_POSITIONAL else [value]
            if role is not parameter.empty:
                values = [_argument(each, role, f"{stub.__qualname__}'s {key}") for each in values]
            if parameter.kind == parameter.VAR_KEYWORD:
                named |= value
            elif parameter.default is parameter.empty or name == "where":
                positional += values
            else:  # By name, because NumPy orders some of these differently.
                named[key] = values[0]
        with np.errstate(all="ignore"):  # A GPU raises no floating-point warnings.
            result = compute(*positional, **named)
        if given.get("out") is not None:
            return given["out"]
        return _on_device(result, _arrangement(name, given))

    return function


class _Ufunc:
    def __init__(self, ufunc):
        self.ufunc, self.name = ufunc, ufunc.__name__

    def __call__(self, *args, out=None, dtype=None, casting="same_kind"):
        if len(args) > self.ufunc.nin:
            *args, out = args
        operands = [_argument(each, cupy_api.Operand, self.name) for each in args]
        options = {"dtype": dtype, "casting": casting, "order": "C"}
        if out is not None:
            options["out"] = _argument(out, cupy_api.Array, f"{self.name}'s out")
        with np.errstate(all="ignore"):
            result = self.ufunc(*operands, **options)
        return _on_device(result, np.asarray) if out is None else out

    def at(self, a, indices, b=None):
        self._only_for(_SCATTERED_TYPES, "at")
        memory = _argument(a, cupy_api.Array, f"{self.name}.at")
        if a.dtype.name not in _SCATTERED_TYPES[self.name].split():
            raise TypeError(f"cupy.{self.name}.at only supports {_SCATTERED_TYPES[self.name]}")
        self.ufunc.at(memory, _memory(indices), np.asarray(_memory(b), a.dtype))

    def outer(self, A, B):
        A, B = cupy.asarray(A), cupy.asarray(B)
        return self(A.reshape(A.shape + (1,) * B.ndim), B)

    def reduce(self, array, axis=0, dtype=None, out=None, keepdims=False):
        self._only_for(["add", "multiply"], "reduce")
        reduction = cupy.sum if self.name == "add" else cupy.prod
        return reduction(array, axis=axis, dtype=dtype, out=out, keepdims=keepdims)

    def accumulate(self, array, axis=0, dtype=None, out=None):
        self._only_for(["add", "multiply"], "accumulate")
        scan = cupy.cumsum if self.name == "add" else cupy.cumprod
        return scan(array, axis=axis, dtype=dtype, out=out)

    def reduceat(self, array, indices, axis=0, dtype=None):
        self._only_for(["add"], "reduceat")
        memory = _argument(array, cupy_api.Array, "add.reduceat")
        return DeviceArray(np.add.reduceat(memory, _memory(indices), axis=axis, dtype=dtype))

    def _only_for(self, names, method):
        if self.name not in names:
            raise NotImplementedError(f"`cupy_{self.name}.{method}` is not supported yet")


class _Namespace(SimpleNamespace):
    def __getattr__(self, name):
        raise AttributeError(f"CuPy has no {name!r} here, or else cupy_api.py must list it")


# ---- Where CuPy's results differ from NumPy's ----


def _poisoned(allocate):
    def empty(*args, **kwargs):
        array = allocate(*args, **kwargs)
        array.ravel("K").view(np.uint8).fill(0xFF)
        return array

    return empty


def _stable(sort):
    def stable_sort(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        if sort is np.ndarray.sort and not a.flags.c_contiguous:
            raise NotImplementedError("Sorting non-contiguous array is not supported.")
        return sort(a, axis=axis, kind="stable")

    return stable_sort


def _never_raising(factorise):
    """cuSOLVER's status is not read, so a singular or indefinite matrix gives rubbish."""

    def for_each_matrix(*arrays):
        try:
            return factorise(*arrays)
        except np.linalg.LinAlgError:
            if arrays[0].ndim < 2 or arrays[0].shape[-1] != arrays[0].shape[-2]:
                raise
        if arrays[0].ndim == 2:
            return np.full(arrays[-1].shape, np.nan, np.result_type(*arrays, np.float32))
        return np.array([for_each_matrix(*each) for each in zip(*arrays)])

    return for_each_matrix


def _solve(a, b):
    if b.ndim == 1:
        return _solve(a, np.broadcast_to(b, a.shape[:-1])[..., None])[..., 0]
    if a.shape[:-1] != b.shape[:-1]:  # Stacks are not broadcast against each other.
        raise ValueError("a must have (..., M, M) shape and b must have (..., M, K)")
    return _never_raising(np.linalg.solve)(a, b)


_INSTEAD_OF_NUMPY = {
    "cupy.arange": lambda start, stop=None, step=1, dtype=None: np.arange(start, stop, step, dtype),
    "cupy.argsort": _stable(np.argsort),
    "cupy.count_nonzero": lambda a, axis=None: np.asarray(np.count_nonzero(a, axis)),
    "cupy.allclose": lambda *args, **kwargs: np.isclose(*args, **kwargs).all(),
    "cupy.array_equal": lambda *args, **kwargs: np.bool_(np.array_equal(*args, **kwargs)),
    "cupy.empty": _poisoned(np.empty),
    "cupy.empty_like": _poisoned(np.empty_like),
    "cupy.sort": _stable(np.sort),
    "linalg.cholesky": _never_raising(np.linalg.cholesky),
    "linalg.inv": _never_raising(np.linalg.inv),
    "linalg.solve": _solve,
    "ndarray.argsort": _stable(np.ndarray.argsort),
    "ndarray.ptp": np.ptp,
    "ndarray.sort": _stable(np.ndarray.sort),
}


# ---- The module, and the array's methods and operators ----


def _functions(table, source):
    """The strict version of each stub in a table, computed by its namesake in `source`."""
    return {
        name: _strict(stub, _INSTEAD_OF_NUMPY.get(stub.__qualname__) or getattr(source, name))
        for name, stub in inspect.getmembers(table, inspect.isfunction)
    }


cupy = _Namespace(
    ndarray=DeviceArray,
    linalg=_Namespace(LinAlgError=np.linalg.LinAlgError, **_functions(cupy_api.linalg, np.linalg)),
    **_functions(cupy_api.cupy, np),
    **{name: _Ufunc(getattr(np, name)) for name in cupy_api.UFUNCS},
    **{name: getattr(np, name) for name in cupy_api.FROM_NUMPY},
)

for name, method in _functions(cupy_api.ndarray, np.ndarray).items():
    setattr(DeviceArray, name, method)


def _attribute(self, name):
    value = getattr(self.memory, name)
    return DeviceArray(value) if isinstance(value, np.ndarray) else value


for name in cupy_api.ATTRIBUTES:
    setattr(DeviceArray, name, property(lambda self, name=name: _attribute(self, name)))


def _operate(self, function, *others):
    return function(self, *others)


def _reflected(self, function, other):
    return function(other, self)


def _in_place(self, function, other):
    return function(self, other, out=self)


_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "power",
    "lshift": "left_shift",
    "rshift": "right_shift",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
    "divmod": "divmod",
    "matmul": "matmul",
}
_OTHER_OPERATORS = {
    "lt": "less",
    "le": "less_equal",
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "neg": "negative",
    "pos": "positive",
    "abs": "absolute",
    "invert": "invert",
}
for operator, name in (_ARITHMETIC | _OTHER_OPERATORS).items():
    setattr(DeviceArray, f"__{operator}__", partialmethod(_operate, getattr(cupy, name)))
for operator, name in _ARITHMETIC.items():
    setattr(DeviceArray, f"__r{operator}__", partialmethod(_reflected, getattr(cupy, name)))
    if operator not in ("divmod", "matmul"):
        setattr(DeviceArray, f"__i{operator}__", partialmethod(_in_place, getattr(cupy, name)))
