import os

import jax
import pytest
from hypothesis import settings

import reference_cases

jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=30)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def compilation_cache(tmp_path_factory):
    """Shared by the workers and the commands that they start, and kept out of the user's cache."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "compiled")
    folder = os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", folder)
    jax.config.update("jax_compilation_cache_dir", folder)


@pytest.fixture(scope="session")
def data():
    if "JAXRECON_TEST_DATA" not in os.environ:
        pytest.skip("needs real data: set JAXRECON_TEST_DATA")
    return reference_cases.data_folder() / "source"
