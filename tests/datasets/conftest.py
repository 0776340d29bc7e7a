import pytest

from detector.datasets.reading import DatasetOptions, read_dataset
from tests.datasets.writers import write_tree


@pytest.fixture
def read(tmp_path):
    """Write files, and read them as a dataset from their folder or from the path `at` within it."""

    def write_and_read(files, at="", **options):
        return read_dataset(write_tree(tmp_path, files) / at, DatasetOptions(**options))

    return write_and_read
