"""The work of `gangline pack`: an environment as an archive that runs wherever it is unpacked.

conda-pack serves for conda. The packers of venvs leave the interpreter out, so a venv is laid out
here as a whole installation of Python, which finds its library from its own place.
"""

from __future__ import annotations

import gzip
import importlib
import io
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from gangline._client import staging
from gangline._core import constants
from gangline._core.errors import Error

_QUESTION = """
import json, os, site, sys, sysconfig
print(json.dumps({
    "name": "python%d.%d" % sys.version_info[:2], "executable": os.path.realpath(sys.executable),
    "base": sys.base_prefix, "stdlib": sysconfig.get_path("stdlib"),
    "lib": getattr(sys, "platlibdir", "lib"), "sites": site.getsitepackages(),
}))
"""
_LEFT_OUT_OF_STDLIB = re.compile("(site|dist)-packages|test|idlelib|config-.*|sitecustomize.py")
# TensorFlow's C++ headers are most of its files, and a node's time to unpack goes by their number.
_LEFT_OUT = re.compile(r".*(\.opt-\d\.pyc|/site-packages/tensorflow/include)")
_LAUNCHER = """#!/bin/sh
bin=$(dirname "$(readlink -f "$0")")
{}exec "$bin/{}" {}"$@"
"""
_OWN_LIBRARIES = 'export LD_LIBRARY_PATH="$bin/../lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"\n'
# As pip writes it, or in two lines for a path that is long or has spaces.
_SHEBANG = re.compile(rb"#!(/bin/sh\n'''exec' )?.*python")

Member = tuple[str, "Path | bytes | str"]  # a name, and a file, a script's text or a link's target


def _say(text: str) -> None:
    print(f"gangline: {text}", file=sys.stderr)


def _walk(path: Path, name: str, above: tuple[Path, ...] = ()) -> Iterator[Member]:
    """Links are followed, since they may lead out of the environment; but not round in a circle."""
    if _LEFT_OUT.fullmatch(name):
        return
    if path.is_file():
        yield name, path
    elif path.is_dir() and path.resolve() not in above:
        for inner in sorted(path.iterdir()):
            yield from _walk(inner, f"{name}/{inner.name}", (*above, path.resolve()))


def _interpreter(facts: dict[str, Any]) -> Iterator[Member]:
    """With the libraries that were installed along with it, and not those of the system."""
    stdlib, name = Path(facts["stdlib"]), facts["name"]
    users = [facts["executable"], *stdlib.glob("lib-dynload/*.so")]
    listed = subprocess.run(["ldd", *users], capture_output=True, text=True, check=False).stdout
    own = "" if facts["base"] == "/usr" else f"{facts['base']}/"
    libraries = {
        f"lib/{needed}": Path(path)
        for needed, path in re.findall(r"(\S+) => (/.*) \(", listed)
        if needed.startswith("libpython") or (own and os.path.normpath(path).startswith(own))
    }
    yield from sorted(libraries.items())
    yield f"bin/{'interpreter' if libraries else name}", Path(facts["executable"])
    if libraries:
        yield f"bin/{name}", _LAUNCHER.format(_OWN_LIBRARIES, "interpreter", "").encode()
    yield from ((f"bin/{alias}", name) for alias in ("python", "python3"))
    for path in sorted(stdlib.iterdir()):
        place = f"{facts['lib']}/{name}/{path.name}"
        if not _LEFT_OUT_OF_STDLIB.fullmatch(path.name):
            yield from _walk(path, place)


def _packages(root: Path, facts: dict[str, Any]) -> Iterator[Member]:
    yield "lib/python3/dist-packages", f"../{facts['name']}/site-packages"  # where Debian's looks
    for site in filter(Path.is_dir, map(Path, facts["sites"])):
        yield from _walk(site, f"lib/{facts['name']}/site-packages")
        for pointer in sorted(site.glob("*.pth")):
            if "editable" in pointer.name or re.search(rb"(?m)^(/|\.\.)", pointer.read_bytes()):
                _say(f"warning: {pointer} leads out of the environment, to what is not packed")
    for path in sorted((root / "bin").iterdir()):
        if not path.is_file() or re.match(r"(?i)python[\d.]*$|activate", path.name):
            continue
        with path.open("rb") as file:
            is_script = _SHEBANG.match(file.read(4096))
        if is_script:  # its first line names the interpreter where it was
            yield f"scripts/{path.name}", path
            script = f'"$bin/../scripts/"{shlex.quote(path.name)} '
            yield f"bin/{path.name}", _LAUNCHER.format("", "python", script).encode()
        else:
            yield f"bin/{path.name}", path
    # Wheels also put libraries and data in a venv's other folders.
    for path in sorted(root.iterdir()) if (root / "pyvenv.cfg").exists() else ():
        if path.name == "lib":
            for inner in sorted(set(path.iterdir()) - {path / facts["name"]}):
                yield from _walk(inner, f"lib/{inner.name}")
        elif path.is_dir() and path.name not in ("bin", "lib64"):
            yield from _walk(path, path.name)


def _add(archive: tarfile.TarFile, name: str, source: Path | bytes | str) -> None:
    member = tarfile.TarInfo(name)
    member.mode = 0o755
    if isinstance(source, str):
        member.type, member.linkname = tarfile.SYMTYPE, source
        archive.addfile(member)
    elif isinstance(source, bytes):
        member.size = len(source)
        archive.addfile(member, io.BytesIO(source))
    elif source.exists():
        facts = source.stat()
        member.size, member.mtime = facts.st_size, int(facts.st_mtime)  # which a .pyc goes by
        member.mode = 0o755 if facts.st_mode & 0o100 else 0o644
        with source.open("rb") as file:
            archive.addfile(member, file)


def _pack_venv(root: Path, output: Path) -> None:
    asked = subprocess.run(
        [root / "bin/python", "-I", "-c", _QUESTION], capture_output=True, text=True, check=False
    )
    if asked.returncode != 0:
        raise Error(f"{root}/bin/python does not run: {asked.stderr.strip()[-300:]}")
    facts = json.loads(asked.stdout.splitlines()[-1])
    members: dict[str, Path | bytes | str] = {}
    for name, source in (*_interpreter(facts), *_packages(root, facts)):
        members.setdefault(name, source)
    # With no name and no time in it, the same environment gives the same bytes.
    with (
        output.open("wb") as file,
        gzip.GzipFile("", "wb", 1, file, 0) as packed,
        tarfile.open(fileobj=packed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for name, source in members.items():
            _add(archive, name, source)
    _say(f"it was made with {' '.join(platform.libc_ver())}, which the nodes may need too")


def _pack_conda(root: Path, output: Path) -> None:
    try:
        packer = importlib.import_module("conda_pack")
    except ImportError:
        raise Error(
            f"{root} is conda's, and needs its packer: {sys.executable} -m pip install conda-pack"
        ) from None
    try:
        packer.pack(prefix=str(root), output=str(output), format="tar.gz", compress_level=1)
    except Exception as error:
        raise Error(f"conda-pack: {error}") from None


def _pack_environment(given: str, output: Path) -> None:
    active = os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")
    if not given and not active:
        raise Error("no environment is active; name one, as in: gangline pack .venv")
    root = Path(given or str(active)).absolute()
    if not (root / "bin/python").exists():
        raise Error(f"{root} is not an environment, since it has no bin/python")
    _say(f"packing {root}")
    (_pack_conda if (root / "conda-meta").is_dir() else _pack_venv)(root, output)


def _pack_gangline(_: str, output: Path) -> None:
    output.write_bytes(staging.pack_importable())


def _main(what: str, given: str, name: str) -> int:
    output = Path(name)
    draft = output.parent / f".{os.getpid()}.{output.name}"
    suffixes = (".zip",) if what == "gangline" else (".tar.gz", ".tgz")
    try:
        if not name.endswith(suffixes):
            raise Error(f"--output: {name} must end with {suffixes[0]}")
        if not output.parent.is_dir():
            raise Error(f"--output: there is no folder {output.parent}")
        (_pack_gangline if what == "gangline" else _pack_environment)(given, draft)
        draft.replace(output)
    except (Error, OSError) as error:
        _say(str(error))
        return constants.EXIT_ERROR
    except KeyboardInterrupt:
        return 130
    finally:
        draft.unlink(missing_ok=True)
    _say(f"wrote {output} ({output.stat().st_size / 2**20:.0f} MiB)")
    return 0


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
