import pytest

from ecluse import files


@pytest.fixture
def root(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path.resolve() / "workspace"


@pytest.fixture
def make(root):
    def make(contents):
        for name, content in contents.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    return make


@pytest.fixture
def located(root):
    return lambda request: files.locate(request, str(root), str(root.parent)).request


@pytest.fixture
def prepare(root, located):
    return lambda request, **options: files.prepare(located(request), str(root), **options)


@pytest.fixture
def edit(prepare):
    return lambda request: files.apply(prepare(request))


@pytest.fixture
def fails():
    def fails(problem, words=None):
        return pytest.raises(files.FileError, match=words, check=lambda e: e.problem == problem)

    return fails
