"""Manifests as people save them, and their mistakes."""

import json

from sandbox import TOOL, Sandbox

FIRST = '{"op": "add", "args": ["f16:8x16", 0.5]}'
SECOND = '{"op": "index_select", "args": ["f32:8x16", "i64:4"], "dim": 1, "bounds": "clamp"}'
PLAIN = f"{FIRST}\n{SECOND}\n"


class Manifests(Sandbox):
    def read(self, contents, status=0):
        (self.root / "calls.jsonl").write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return self.tool("precompile", "calls.jsonl", "--arch", "sm_90", status=status)

    def test_these_all_read_the_same(self):
        self.read(PLAIN)
        for contents in [
            PLAIN.replace("\n", "\r\n"),
            PLAIN.replace("\n", "\r"),
            "\ufeff" + PLAIN,
            f"\ufeff{FIRST}\n\ufeff{SECOND}\n",
            f"\n \t\n{FIRST}\n\n  {SECOND}  \n\n",
            PLAIN.rstrip(),
            *(PLAIN.replace("f16", name) for name in ("FP16", "float16", "half", " F16 ")),
            PLAIN.replace("8x16", "8X16").replace("clamp", "Clamp").replace("add", "ADD"),
            PLAIN.replace('"dim": 1', '"dim": 1.0'),
            PLAIN.replace("0.5", '"-inf"'),
            PLAIN.replace("{", '{"version": 1, '),
            PLAIN + PLAIN,
        ]:
            with self.subTest(contents):
                self.assertRegex(self.read(contents).stdout, "^0 compiled, 2 already there, 0 failed")

    def test_one_dimension_needs_no_list(self):
        def plan(dims):
            return self.tool("dump", json.dumps({"op": "sum", "args": ["f32:8x64"], "dims": dims})).stdout

        self.assertEqual(plan(0), plan([0]))
        self.assertNotEqual(plan(0), plan(1))

    def test_a_bad_line_gets_its_file_number_and_cause(self):
        for line, cause in [
            ('{"op": "lrep", "args": []}', 'did you mean "lerp"'),
            (SECOND.replace("bounds", "bonds"), 'did you mean "bounds"'),
            (SECOND.replace('"dim"', '"axis"'), "It may have: op, args, dim, bounds"),
            (SECOND.replace('"i64:4"', '1, "i64:4"'), "takes only: input, index"),
            (SECOND.replace("clamp", "clip"), "check, clamp, wrap"),
            (SECOND.replace('"dim": 1', '"dim": 1.5'), '"dim" must be an integer'),
            (SECOND.replace('"dim": 1', '"dim": 2'), "dim"),
            (FIRST.replace("f16", "f17"), "f17"),
            (FIRST.replace("8x16", "8,16"), "8,16"),
            (FIRST.replace("8x16", "8x16:1"), "2 dimensions but 1 strides"),
            (FIRST.replace("8x16", "4294967296x4294967296"), "4294967296"),
            (FIRST.replace("0.5", '"f16:3"'), "does not broadcast"),
            (FIRST.replace("0.5", '"$x"'), '"$x" is not named'),
            *((FIRST.replace("0.5", word), '"-inf", in quotes') for word in ("NaN", "Infinity", "-Infinity")),
            (FIRST.replace("{", '{"version": 2, '), "version 2"),
            (FIRST.replace("{", '{"for": {"T": []}, '), '"for"'),
            (FIRST[:-1], "not JSON"),
            (f"[{FIRST}]", "one JSON object"),
            ('{"op": "neg"}', '"args" is missing'),
            ('{"op": "neg", "args": [' * 3000 + '"f32"' + "]}" * 3000, "2000 ops"),
            ("[" * 100_000 + "]" * 100_000, "one JSON object"),
            (FIRST.replace("{", "{" + " " * 2**20), "1 MiB"),
        ]:
            with self.subTest(line[:100]):
                first_line = self.read(f"{FIRST}\r\n\r\n{line}\r\n", status=1).stderr.splitlines()[0]
                self.assertTrue(first_line.startswith("calls.jsonl:3: "), first_line)
                self.assertIn(cause, first_line)
        self.assertEqual(self.entries(), [])

    def test_one_run_reports_every_bad_line(self):
        self.assertRegex(self.read(f"x\n{FIRST}\ny\n", status=1).stderr, r"(?s):1: .*:3: .*2 bad lines")

    def test_utf16_and_an_empty_file_are_pointed_out(self):
        self.assertIn("save it as UTF-8", self.read(PLAIN.encode("utf-16"), status=1).stderr)
        self.assertIn("calls.jsonl: the manifest is empty", self.read("").stderr)

    def test_the_tensors_of_a_manifest_are_never_allocated(self):
        huge = "f64:1000000x1000000"
        line = json.dumps({"op": "index_select", "args": [huge, "i64:1000000"], "dim": 0})
        command = [TOOL, "precompile", "-", "--arch", "sm_90", "-j", "1", "--bundle", "bundle"]
        self.finish(self.start("sh", "-c", 'ulimit -v 2000000 && exec "$@"', "sh", *command), given=line)
        self.assertEqual({item["offsets"] for item in self.report("list", "--dir", "bundle")}, {"64-bit"})

    def test_operands_may_share_a_buffer_and_expressions_a_part(self):
        def plan(line):
            return self.tool("dump", json.dumps(line), "--emit", "plan").stdout

        shifted = {"op": "neg", "args": [{"tensor": "f32:8::1", "buffer": "a"}]}
        self.assertIn("2 steps", plan(shifted | {"out": {"tensor": "f32:8", "buffer": "a"}}))
        self.assertIn("1 step,", plan(shifted | {"out": {"tensor": "f32:8", "buffer": "b"}}))
        shared = {"let": [{"name": "e", "op": "exp", "args": ["f32:8"]}], "op": "mul", "args": ["$e", "$e"]}
        self.assertRegex(plan(shared), r"definition +exp, mul\n +dtypes +f32->f32")
