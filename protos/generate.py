"""Generates the Python stubs in daemon/ecluse/v1. With --check, only says if they are current."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

PROTOS = Path(__file__).resolve().parent
STUBS = PROTOS.parent / "daemon/ecluse/v1"


def generate() -> dict[str, bytes]:
    sources = sorted(str(path.relative_to(PROTOS)) for path in PROTOS.glob("ecluse/v1/*.proto"))
    services = [source for source in sources if source.endswith("_service.proto")]
    # protoc looks for mypy-protobuf's plugins on PATH.
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ.get("PATH", "")])
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (
            [f"--python_out={folder}", f"--mypy_out=quiet:{folder}", *sources],
            [f"--grpc_python_out={folder}", f"--mypy_grpc_out=quiet:{folder}", *services],
        ):
            protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", *arguments]
            subprocess.run(protoc, cwd=PROTOS, env={**os.environ, "PATH": path}, check=True)
        return stubs_in(Path(folder, "ecluse/v1"))


def stubs_in(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in folder.glob("*_pb2*")}


def main() -> None:
    wanted, present = generate(), stubs_in(STUBS)
    stale = sorted(name for name in wanted | present if wanted.get(name) != present.get(name))
    if stale and "--check" in sys.argv:
        sys.exit(f"Out of date: {', '.join(stale)}. Run: python protos/generate.py")
    for name in stale:
        if name in wanted:
            (STUBS / name).write_bytes(wanted[name])
        else:
            (STUBS / name).unlink()


if __name__ == "__main__":
    main()
