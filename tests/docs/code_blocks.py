"""Finds the code in Markdown pages. As a script, `code_blocks.py OUTPUT PAGE...` makes their C++ into one program."""

import re
import sys
import textwrap
from pathlib import Path

HEADERS = """kiln/kiln.h kiln/dlpack.h dlpack/dlpack.h algorithm array atomic cassert cmath complex cstdint cstdio
cstdlib filesystem fstream iostream memory numeric optional string thread vector"""


def code_blocks(page: Path, language: str) -> list[tuple[int, str]]:
    """The first line number and the text of each block in that language."""
    text = page.read_text(encoding="utf-8")
    fenced = re.finditer(rf"^ *```{language}\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, block.start(1)) + 1, textwrap.dedent(block[1])) for block in fenced]


def program(pages: list[Path]) -> str:
    lines = ["#undef NDEBUG", *(f"#include <{header}>" for header in HEADERS.split())]
    lines.append('int main(int count, char** words) { const std::string_view wanted_page = count > 1 ? words[1] : "";')
    for page in pages:
        if blocks := code_blocks(page, "cpp"):
            # Each block opens a scope, so that it sees the earlier ones' names and may reuse them.
            lines.append(f'if (wanted_page == "{page.stem}") {{')
            lines += [f'{{\n#line {line} "{page}"\n{code}' for line, code in blocks]
            lines.append("}" * len(blocks) + " return 0; }")
    lines.append('std::cerr << "no page of that name has code\\n"; return 1; }\n')
    return "\n".join(lines)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(program([Path(page) for page in sys.argv[2:]]), encoding="utf-8")
