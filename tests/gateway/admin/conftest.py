import pytest

from tests.harness_admin import Operator


@pytest.fixture
def admin(guard):
    return Operator(guard)
