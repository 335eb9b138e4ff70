import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def wheel_bin(tmp_path_factory, pytestconfig):
    """The programs of a new venv that holds our wheel and no checkout."""
    folder, uv = tmp_path_factory.mktemp("wheel"), [sys.executable, "-m", "uv", "-q"]
    subprocess.run([*uv, "build", "--wheel", "--out-dir", folder, pytestconfig.rootpath], check=True)
    subprocess.run([*uv, "venv", "--python", sys.executable, folder / "venv"], check=True)
    [wheel] = folder.glob("*.whl")
    subprocess.run([*uv, "pip", "install", "--python", folder / "venv", f"{wheel}[label-studio]"], check=True)
    return folder / "venv" / "bin"
