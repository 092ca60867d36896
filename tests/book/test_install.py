"""The package as a reader installs it, away from the checkout."""

import json
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from addresses import SOURCE, WHEEL
from packaging.requirements import Requirement


def run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def link_dependencies(requirements, target, extra=""):
    """Link these packages, and all that they need, from this environment: torch is large."""
    for requirement in map(Requirement, requirements):
        if requirement.marker and not requirement.marker.evaluate({"extra": extra}):
            continue
        package = distribution(requirement.name)
        tops = {file.parts[0] for file in package.files} - {"..", "__pycache__"}
        new = [top for top in tops if not (target / top).is_symlink()]
        for top in new:
            (target / top).symlink_to(package.locate_file(top))
        for each in requirement.extras | ({""} if new else set()):
            link_dependencies(package.requires or [], target, each)


def environment(root, home, *tools):
    """Make an environment with the package's declared dependencies. Return its scripts folder."""
    venv.create(home, symlinks=True)
    paths = sysconfig.get_paths("venv", vars={"base": home, "platbase": home})
    project = tomllib.loads((root / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    link_dependencies([*project["dependencies"], *tools], Path(paths["purelib"]))
    return Path(paths["scripts"])


@pytest.fixture(autouse=True)
def _hide_the_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


def install(root, source, home):
    """The scripts folder of a new environment in which the package is installed."""
    folder = environment(root, home)
    run(sys.executable, "-m", "pip", "--python", home, "install", source)
    return folder


def test_a_downloaded_notebook_installs_from_the_site(
    root, site, serve, browser, tmp_path, monkeypatch
):
    address = serve(site)
    with browser.new_page() as page:
        page.goto(f"{address}/chapters/overview.html")  # it reads the stored measurements
        page.get_by_label("Download this page").click()
        with page.expect_download() as started:
            page.get_by_text(".ipynb", exact=True).click()
        started.value.save_as(tmp_path / "overview.ipynb")
    assert address in (tmp_path / "overview.ipynb").read_text("utf-8"), "built with SEPNB_SITE?"

    python = environment(root, tmp_path / "env", "ipykernel", "nbclient", "pip") / "python"
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert subprocess.run([python, "-c", "import sepnb"], cwd=tmp_path).returncode != 0
    run(python, "-c", "from nbclient.cli import main; main()", "overview.ipynb", cwd=tmp_path)
    (origin,) = tmp_path.glob("env/lib/*/site-packages/sepnb-*/direct_url.json")
    assert json.loads(origin.read_text())["url"] == f"{address}/{WHEEL}"


def test_the_archives_hold_all_the_data_and_the_whole_book(root, site):
    tracked = set(run("git", "ls-files", cwd=root).splitlines())
    with tarfile.open(site / SOURCE) as source, zipfile.ZipFile(site / WHEEL) as wheel:
        assert tracked <= {name.partition("/")[2] for name in source.getnames()}
        data = {f"sepnb/_{name}" for name in tracked if name.startswith("data/")}
        assert data
        assert data <= set(wheel.namelist())


def test_git_installs_the_files_of_the_wheel(root, site, tmp_path):
    scripts = install(root, f"git+{root.as_uri()}", tmp_path)
    (packages,) = tmp_path.glob("lib/*/site-packages")
    with zipfile.ZipFile(site / WHEEL) as wheel:
        assert [name for name in wheel.namelist() if not (packages / name).is_file()] == []
    assert "reproduce" in run(scripts / "sepnb", "--help", cwd=tmp_path)


def test_commands_work_from_an_installed_package(root, site, tmp_path):
    scripts = install(root, site / SOURCE, tmp_path / "env")
    where = run(scripts / "python", "-c", "import sepnb; print(sepnb.__file__)", cwd=tmp_path)
    assert Path(where.strip()).is_relative_to(tmp_path)

    def sepnb(arguments):
        return run(scripts / "sepnb", *arguments.split(), cwd=tmp_path)

    (tmp_path / "xor.csv").write_text("x,y,kind\n0,0,a\n1,1,a\n0,1,b\n1,0,b\n")
    (pair,) = json.loads(sepnb("check xor.csv --label kind --json"))["pairs"]
    assert pair["category"] == "CONVEXLY_SEPARABLE"

    sepnb("run --profile quick --trials 1 --width 4 --out trials")
    assert len(list((tmp_path / "trials").rglob("*.json"))) >= 3  # one for each network

    sepnb("figures figures")
    png, pdf = ({f.stem for f in (tmp_path / "figures").glob(f"*.{k}")} for k in ("png", "pdf"))
    assert png
    assert png == pdf
