"""What tells one compiled program from another."""

import hashlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.extend import core

_TRACED: dict[Hashable, bytes] = {}


def signature(tree: Any) -> Hashable:
    """What decides whether JAX traces a function again."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple((one.shape, one.dtype) if eqx.is_array(one) else one for one in leaves)


def program_of(function: Callable[..., Any], *arguments: Any) -> tuple[bytes, Any]:
    """Its hash, which covers the constants that it closes over, and its result's structure."""
    traced, result, _ = eqx.filter_make_jaxpr(lambda *own: function(*own))(*arguments)
    text = jax.jit(core.jaxpr_as_fun(traced)).lower(*traced.in_avals).as_text()
    digests = b"".join(map(array_digest, _constants(traced)))  # The text leaves out large ones.
    digest = hashlib.sha256((text + jax.__version__).encode() + digests).digest()
    return digest, jax.tree.structure(result)


def array_digest(array: Any) -> bytes:
    is_key = isinstance(array, jax.Array) and jax.numpy.issubdtype(array.dtype, jax.dtypes.prng_key)
    values = np.ascontiguousarray(jax.random.key_data(array) if is_key else array)
    return hashlib.sha256(values.data).digest()


def retrace_if_changed(use: Callable[[Any], Any], tree: Any) -> None:
    """`use` calls the user's code in `tree`. JAX would keep the old value of a global it reads."""
    key, (program, _) = signature(tree), program_of(use, tree)
    if _TRACED.get(key, program) != program:
        jax.clear_caches()
        _TRACED.clear()
    _TRACED[key] = program


def users_programs() -> Hashable:
    """It changes whenever the users' code does, and so belongs in the key of any cache of it."""
    return tuple(_TRACED.values())


def _constants(traced: Any) -> Iterator[Any]:
    yield from getattr(traced, "consts", ())
    jaxpr = getattr(traced, "jaxpr", traced)
    for values in (jaxpr.outvars, *(equation.invars for equation in jaxpr.eqns)):
        yield from (value.val for value in values if isinstance(value, core.Literal))
    for inner in jax.tree.leaves([equation.params for equation in jaxpr.eqns]):
        if hasattr(inner, "eqns"):
            yield from _constants(inner)
