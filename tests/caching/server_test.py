"""A server that precompiles its range of sizes never stops to compile."""

import os

from sandbox import BUILD, Sandbox

SUMS = {"op": "sum", "args": ["f32:4xN"], "dims": [1], "for": {"N": "1..40"}}


class Server(Sandbox):
    def serve(self, *arguments, status=0, **settings):
        return self.finish(self.start(BUILD / "bin/server_program", *arguments, **settings), status)

    def test_a_preloaded_bundle_leaves_nothing_to_compile_or_load(self):
        self.precompile([SUMS], "--arch", "cpu", "--bundle", "kernels")
        self.assertLess(len(self.entries(self.root / "kernels")), 16)
        served = self.serve(KILN_BUNDLES="kernels", KILN_COMPILE="never")
        self.assertEqual(served.stdout, "compiles 0, fallbacks 0, loads 0\n")

        self.entries(self.root / "kernels")[0].unlink()
        self.assertIn("rebuild it with", self.serve(status=1, KILN_BUNDLES="kernels", KILN_COMPILE="never").stderr)

    def test_a_range_that_the_program_precompiles_leaves_nothing_to_compile(self):
        self.assertIn("compiles 0, fallbacks 0", self.serve("precompile").stdout)

    def test_a_range_that_the_program_precompiles_is_recorded_for_a_bundle(self):
        self.serve("precompile", KILN_RECORD="calls.jsonl", KILN_CACHE_DIR="elsewhere")
        self.tool("precompile", "calls.jsonl", "--arch", "cpu", "--bundle", "kernels")
        served = self.serve(KILN_BUNDLES="kernels", KILN_COMPILE="never")
        self.assertEqual(served.stdout, "compiles 0, fallbacks 0, loads 0\n")

    def test_preloading_with_no_bundle_is_an_error(self):
        self.assertIn("names no bundle", self.serve(status=1).stderr)

    def test_the_kernels_of_one_call_compile_together(self):
        if os.cpu_count() == 1:
            self.skipTest("there is one core")
        # Each compile goes on only once two have started.
        self.watch_compiler('timeout 60 sh -c "until [ \\$(wc -l <$0.log) -ge 2 ]; do sleep 0.05; done" || exit 1')
        columns = {"op": "sum", "args": [{"tensor": "f32:2x2", "data": [1, 2, 3, 4]}], "dims": [0]}
        self.run_program([{"op": "cumsum", "args": [columns], "dim": 0, "out": "f32:2", "expect": [4, 10]}])
        self.assertEqual(self.compiles(), 2)
