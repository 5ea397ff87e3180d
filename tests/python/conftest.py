import subprocess

import pytest


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MILLRACE_SHM_DIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Starts a program that ends with the test."""
    started = []

    def run(*command):
        pipe = subprocess.PIPE
        started.append(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True))
        return started[-1]

    yield run
    for child in started:
        child.kill()
        child.communicate()
