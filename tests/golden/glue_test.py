"""Shows a change in generated source as a diff. `tools/dev golden` rewrites the files.

The first line of each .cu or .ir file here is the command that makes the rest.
"""

import os
import re
import shlex
from pathlib import Path

from sandbox import Sandbox


def without_incidentals(glue):
    # These two follow from things that the file doesn't show.
    glue = re.sub(r"_[0-9a-f]{12}\b", "_HASH", glue)
    return re.sub(r'#line \d+ "generated.cu"', '#line N "generated.cu"', glue)


class Glue(Sandbox):
    maxDiff = None

    def test_is_as_the_golden_files_have_it(self):
        files = sorted(file for file in Path(__file__).parent.iterdir() if file.suffix in {".cu", ".ir"})
        self.assertTrue(files)
        for file in files:
            with self.subTest(file.name):
                command = file.read_text().splitlines()[0]
                arguments = shlex.split(command.removeprefix("// kernel-cache "))
                actual = f"{command}\n\n{without_incidentals(self.tool(*arguments).stdout)}"
                if os.environ.get("KILN_UPDATE_GOLDEN"):
                    file.write_text(actual)
                self.assertEqual(file.read_text(), actual, "if the change is meant, run: tools/dev golden")
