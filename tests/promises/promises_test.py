"""What users stored with a release opens in this version. Each released-* folder was written by that release."""

import json
import shutil
from pathlib import Path

from sandbox import BUILD, Sandbox

RELEASES = sorted(Path(__file__).parent.glob("released-*"))
PROGRAM = BUILD / "bin/released_program"


def lines_of(manifest):
    return [json.loads(line) for line in manifest.read_text().splitlines()]


class Promises(Sandbox):
    def copies(self):
        self.assertTrue(RELEASES)
        for release in RELEASES:
            copy = shutil.copytree(release, self.root / release.name, copy_function=shutil.copyfile)
            (copy / "bundle").chmod(0o755)
            yield copy

    def run_without_a_compiler(self, **settings):
        self.watch_compiler()
        result = self.finish(self.start(PROGRAM, KILN_COMPILE="never", **settings))
        self.assertEqual((result.stderr, self.compiles()), ("", 0))

    def test_a_manifest_gives_the_kernels_of_the_program_that_recorded_it(self):
        for release in self.copies():
            self.tool("precompile", release / "calls.jsonl", "--arch", "cpu")
            self.run_without_a_compiler()

    def test_a_bundle_says_how_to_migrate_it_and_then_serves_the_program(self):
        for release in self.copies():
            bundle = release / "bundle"
            self.assertIn(f"kernel-cache precompile {bundle}", self.tool("verify", "--dir", bundle, status=1).stdout)
            self.tool("precompile", bundle)
            self.tool("verify", "--dir", bundle)
            self.assertEqual(lines_of(bundle / "kiln-manifest.jsonl"), lines_of(release / "calls.jsonl"))
            self.run_without_a_compiler(KILN_BUNDLES=bundle, KILN_CACHE_DIR="")

    def test_cached_kernels_are_listed_and_compiled_again(self):
        for release in self.copies():
            cache = release / "bundle"
            for note in cache.glob("kiln-*"):
                note.unlink()
            old = len(self.entries(cache))
            stats = self.report("stats", "--dir", cache)
            self.assertEqual((stats["entries"], stats["from_another_kiln"], stats["damaged"]), (old, old, 0))
            self.assertEqual(self.finish(self.start(PROGRAM, KILN_CACHE_DIR=cache)).stderr, "")
            self.assertGreater(len(self.entries(cache)), old)
