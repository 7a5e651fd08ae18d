"""Raw kernels and headers, in caches, records and bundles."""

from sandbox import BUILD, Sandbox


class Headers(Sandbox):
    def setUp(self):
        super().setUp()
        self.header = self.root / "headers/value.h"
        self.header.parent.mkdir()

    def expect(self, value, **settings):
        self.assertIn(f"[{value}, {value}]", self.finish(self.start(BUILD / "bin/raw_program", **settings)).stdout)

    def test_only_an_edited_header_compiles_afresh(self):
        self.watch_compiler()
        for value, compiles in ((1, 2), (1, 2), (2, 4), (1, 4)):
            self.header.write_text(f"#define VALUE {value}\n")
            self.expect(value)
            self.assertEqual(self.compiles(), compiles)

    def test_a_bundle_needs_neither_the_compiler_nor_the_headers(self):
        deployed = {"KILN_BUNDLES": "kernels", "KILN_COMPILE": "never", "KILN_CACHE_DIR": ""}
        self.header.write_text("#define VALUE 1\n")
        self.expect(1, KILN_RECORD="calls.jsonl", KILN_DUMP="dump")
        self.assertEqual(len(list(self.root.glob("dump/set*.cu"))), 2)
        self.tool("precompile", "calls.jsonl", "--arch", "cpu", "--bundle", "kernels")
        self.expect(1, **deployed)
        self.header.unlink()
        self.expect(1, **deployed)

        self.header.write_text("#define VALUE 2\n")
        self.assertIn('"raw":"set<int>"', self.finish(self.start(BUILD / "bin/raw_program", **deployed), 1).stderr)
        self.tool("precompile", "kernels")
        self.header.unlink()
        self.expect(2, **deployed)

    def test_a_raw_kernel_compiles_for_a_gpu(self):
        line = {
            "raw": "k<2>",
            "source": "template <int N> __global__ void k(int* x) { extern __shared__ int s[]; *x = s[N]; }",
        }
        self.precompile([line], "--arch", "sm_80,sm_90")
        self.assertEqual(len(self.entries()), 2)
