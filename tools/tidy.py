#!/usr/bin/env python3
"""Runs clang-tidy on the sources of a build tree, and exits with 1 if it finds anything.

Nine tenths of its time on a file go to the library headers, so files are checked together, as one translation unit.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MOST_FILES = 40

# What a file declares at namespace scope, which clang-format doesn't indent. Aliases and macros aside.
DECLARED = re.compile(
    r"^(?!namespace|using |[A-Z_]+\()[\w\[][^(){}=;\n]*?[ *&]([\w:]*\w) *(?:[(={;\[]|: |final)", re.MULTILINE
)


@dataclass
class Unit:
    folder: str
    files: list[Path] = field(default_factory=list)
    names: set[str] = field(default_factory=set)


def read_build(build: Path) -> tuple[list[Path], list[str]]:
    """The project's sources, and the flags that any of them needs."""
    files: set[Path] = set()
    flags: dict[str, None] = {}
    for entry in json.loads((build / "compile_commands.json").read_text(encoding="utf-8")):
        file = Path(entry["file"]).resolve()
        if file.is_relative_to(build) or not file.is_relative_to(ROOT):
            continue
        files.add(file)
        words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags.update(dict.fromkeys(word for word in words if word.startswith(("-I", "-D", "-isystem", "-std="))))
    return sorted(files), list(flags)


def gather(files: list[Path]) -> list[Unit]:
    """Keeps apart the files that declare the same name."""
    units: list[Unit] = []
    for file in files:
        source = file.read_text(encoding="utf-8")
        names = set(DECLARED.findall(source)) - {"main"}
        # A macro ahead of the includes changes what they mean.
        folder = str(file) if re.search(r"^#define", source.split("#include")[0], re.MULTILINE) else top_folder(file)
        fits = (u for u in units if u.folder == folder and len(u.files) < MOST_FILES and not u.names & names)
        unit = next(fits, None)
        if unit is None:
            units.append(unit := Unit(folder))
        unit.files.append(file)
        unit.names |= names
    return sorted(units, key=lambda unit: -len(unit.files))


def top_folder(file: Path) -> str:
    parts = file.relative_to(ROOT).parts
    return "/".join(parts[:2]) if parts[:2] == ("tests", "api") else parts[0]


def findings(files: list[Path], flags: list[str]) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".cpp", encoding="utf-8") as unit:
        # Each program's main gets a name of its own.
        unit.writelines(f'#define main main_{i}\n#include "{file}"\n#undef main\n' for i, file in enumerate(files))
        unit.flush()
        # Warnings are the compiler's job.
        command = ["clang-tidy", "--quiet", f"--config-file={ROOT}/.clang-tidy", unit.name, "--", "-w", *flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return ""
    errors = re.findall(r"^(.*?):\d+:\d+: error: .*\[clang-diagnostic-error\]", result.stdout, re.MULTILINE)
    if not errors or len(files) == 1:
        return result.stdout or result.stderr
    # Names can clash in more ways than gather() sees.
    apart = [file for file in files[1:] if str(file) in errors] or files[len(files) // 2 :]
    print("tidy: checking again, apart:", *(file.relative_to(ROOT) for file in apart), file=sys.stderr)
    return findings([file for file in files if file not in apart], flags) + findings(apart, flags)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a build tree with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", default=[ROOT], help="only these files or folders")
    parser.add_argument("-j", "--jobs", type=int, default=1)
    arguments = parser.parse_args()
    files, flags = read_build(arguments.build.resolve())
    files = [file for file in files if any(file.is_relative_to(path.resolve()) for path in arguments.paths)]
    if not files:
        parser.error("there are no sources to check")
    with ThreadPoolExecutor(arguments.jobs) as pool:
        report = "".join(pool.map(lambda unit: findings(unit.files, flags), gather(files)))
    print(report, end="")
    return 1 if report else 0


if __name__ == "__main__":
    sys.exit(main())
