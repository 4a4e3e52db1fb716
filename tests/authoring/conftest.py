"""Fixtures for the tests of drafting."""

import pytest

from authoring.drafting_support import shop
from stopgo.authoring.draft import confined
from stopgo.core.errors import StopgoError
from stopgo.policy.source import read_source


@pytest.fixture
def sandbox(tmp_path):
    source = read_source(shop(tmp_path / "probe"))
    try:
        confined.try_confined(source.folder.path, None, source.config.sandbox)
    except StopgoError as error:
        pytest.skip(str(error))
