"""The commands of kernel-cache, as a user types them."""

import os
import pty
import shlex
import shutil
import subprocess
import unittest

from sandbox import TOOL, Sandbox, json_lines

CALLS = [
    {"op": "lerp", "args": ["T:8x16", "T:8x16", 0.5], "out": "T:8x16:1,8", "for": {"T": ["f16", "f32"]}},
    {"op": "index_fill_", "args": ["f32:5x3", "i64:2", 1.5], "dim": 0, "bounds": "clamp"},
]
COMMANDS = ["dump", "precompile", "list", "stats", "verify", "prune", "clear", "doctor"]


class Usage(Sandbox):
    def test_every_command_has_examples_in_its_help_and_they_run(self):
        (self.root / "calls.jsonl").write_text(json_lines([{"op": "neg", "args": ["f32:8"]}]))
        for command in COMMANDS:
            lines = self.tool(command, "--help").stdout.splitlines()
            examples = [shlex.split(line) for line in lines if line.startswith(f"  kernel-cache {command}")]
            self.assertTrue(examples, command)
            for example in examples:
                self.tool(*example[1:])

    def test_bad_usage_exits_with_2_and_a_failure_with_1(self):
        for words, status, message in [
            ("", 2, "subcommand"),
            ("lsit", 2, 'did you mean "list"'),
            ("list --all", 2, "--all"),
            ("dump", 2, "name an op"),
            ("dump lrep f32 f32 f32", 2, 'did you mean "lerp"'),
            ("dump neg f32:8 --otu f32:8", 2, 'did you mean "out"'),
            ("dump neg f32:8y2", 2, "8y2"),
            ("dump neg f32:8 --arch 90", 2, "sm_90"),
            ("dump neg f32:8 --emit sass", 2, "sass"),
            ("dump neg f32:8 --emit ptx", 2, "--arch"),
            ("dump neg f32:8 --emit ptx --arch cpu", 2, "one GPU architecture"),
            ("precompile /dev/null", 2, "--arch"),
            ("precompile /dev/null --arch cpu -j 0", 2, "--jobs"),
            ("prune --max-size big", 2, "200M"),
            ("dump add f32:8 f32:9", 1, "does not broadcast"),
            ("dump neg f32:8 --emit cubin --arch sm_999", 1, "can't compile for sm_999"),
            ("dump neg f32:8 -o /dev/full", 1, "No space"),
            ("precompile missing.jsonl --arch cpu", 1, "missing.jsonl"),
            ("list --dir missing", 1, "missing"),
        ]:
            with self.subTest(words):
                result = self.tool(*words.split(), status=status)
                self.assertIn(message, result.stderr)
                self.assertEqual(result.stdout, "")


class Dump(Sandbox):
    def test_it_emits_source_a_plan_ptx_or_a_cubin(self):
        call = ["dump", "index_fill_", "f32:5x3", "i64:2000", "-1.5", "--dim", "-1", "--arch", "sm_80", "--emit"]
        self.assertEqual(self.tool(*call, "source").stdout.count("__global__ void"), 2)
        self.assertRegex(self.tool(*call, "plan").stdout, r"(?s)2 steps.*schedule +check.*schedule +indexed")
        self.assertIn(".target sm_80", self.tool(*call, "ptx").stdout)
        self.assertTrue(self.tool(*call, "cubin").stdout.startswith("\x7fELF"))

    def test_an_option_without_a_value_may_come_before_the_operands(self):
        last = self.tool("dump", "sum", "f32:8x64", "--dims", "1", "--out", "f32:8x1", "--keepdim").stdout
        self.assertEqual(
            self.tool("dump", "sum", "--keepdim", "f32:8x64", "--dims", "1", "--out", "f32:8x1").stdout, last
        )

    def test_source_needs_no_nvrtc(self):
        self.assertIn("__global__", self.tool("dump", "neg", "f32:8", "--arch", "sm_90", KILN_NVRTC="/missing").stdout)

    def test_a_body_is_taken_as_it_is_and_its_mistake_is_placed(self):
        kernel = ["dump", "--name", "mine", "--signature", "-> inout T y", "i32:8", "--body"]
        self.assertIn("\n--y;\n", self.tool(*kernel, "--y;").stdout)
        failure = self.tool(*kernel, "\ny = z;", "--emit", "ptx", "--arch", "sm_90", status=1)
        self.assertRegex(failure.stderr, "mine: .* line 2 of the body")

    @unittest.skipUnless(shutil.which("nvcc"), "needs nvcc")
    def test_nvcc_compiles_a_dump(self):
        for call in [
            "lerp f16:128x256 f16:128x256 0.5 --out f16:128x256:1,128",
            "index_add_ bf16:5x3 i64:2 bf16:2x3 --dim 0",
            "--signature 'T t[], int i -> T y' --body 'y = twice(exp(t(i)));' f32:9 i32:64 f8e4m3:64"
            " --preamble '__device__ float twice(float x) { return 2 * x; }'",
        ]:
            with self.subTest(call):
                self.tool("dump", *shlex.split(call), "--arch", "sm_90", "-o", "dump.cu")
                self.finish(self.start("nvcc", "-std=c++17", "-cubin", "dump.cu"))


class Precompile(Sandbox):
    def test_it_compiles_for_each_architecture_and_skips_what_it_has(self):
        self.assertRegex(self.precompile(CALLS, "--arch", "sm_80").stdout, "^3 compiled, 0 already there")
        result = self.precompile(CALLS, "--arch", "sm_80,sm_90", "-j", "8")
        self.assertRegex(result.stdout, "^3 compiled, 3 already there")
        self.assertEqual(result.stderr, "")
        self.assertEqual(self.report("stats")["architectures"], {"sm_80": 3, "sm_90": 3})

    def test_it_draws_a_bar_on_a_terminal(self):
        screen, terminal = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, terminal)
        command = [TOOL, "precompile", "-", "--arch", "sm_90", "--dir", self.cache]
        subprocess.run(command, input=json_lines(CALLS).encode(), stdout=terminal, stderr=terminal, check=True)
        shown = ""
        while "compiled" not in shown:
            shown += os.read(screen, 4096).decode()
        self.assertRegex(shown, r"\[#+ +\] 1/3.*\[#+\] 3/3")

    def test_a_kernel_that_does_not_compile_is_placed_and_no_bundle_is_made(self):
        broken = {"elementwise": "broken", "signature": "-> T y", "body": "y = z;", "args": ["f32:8"]}
        result = self.precompile([CALLS[1], broken], "--arch", "sm_90", "--bundle", "bundle", status=1)
        self.assertIn("-:2: broken: the kernel does not compile", result.stderr)
        self.assertFalse((self.root / "bundle/kiln-bundle.json").exists())

    def test_a_cache_too_small_for_the_kernels_is_a_failure(self):
        self.precompile(CALLS, "--arch", "sm_90", "--dir", "roomy")
        room = self.report("stats", "--dir", "roomy")["bytes"] - 1
        self.assertIn("KILN_CACHE_MAX", self.precompile(CALLS, "--arch", "sm_90", status=1, KILN_CACHE_MAX=room).stderr)


class Store(Sandbox):
    def test_looking_at_a_cache_that_is_not_there_does_not_make_it(self):
        self.assertEqual(self.report("list"), [])
        for command in ("stats", "verify", "prune", "clear"):
            self.tool(command)
        self.assertFalse(self.cache.exists())

    def test_list_describes_each_kernel_with_the_last_used_first(self):
        for call in (CALLS[0] | {"for": {"T": ["f16"]}}, CALLS[0] | {"for": {"T": ["f32"]}}, CALLS[1]):
            self.precompile([call], "--arch", "sm_90")
        items = self.report("list")
        described = [(item["op"], item["dtypes"], item["bounds"], item["architecture"]) for item in items]
        self.assertEqual(
            described,
            [
                ("index_fill_", "i64->f32", "clamp", "sm_90"),
                ("lerp", "f32,f32->f32", "none", "sm_90"),
                ("lerp", "f16,f16->f16", "none", "sm_90"),
            ],
        )
        self.assertEqual(sum(item["bytes"] for item in items), sum(path.stat().st_size for path in self.entries()))
        row = self.tool("list").stdout.splitlines()[1]
        self.assertRegex(
            row, r"^index_fill_ +i64->f32 +clamp +sm_90 +[\d.]+K +\d{4}-\d\d-\d\dT\S+ +reads .* at an index"
        )

    def test_prune_keeps_the_most_recently_used_that_fit(self):
        self.precompile(CALLS, "--arch", "sm_90", "-j", "1")
        items = self.report("list")
        self.assertEqual(self.report("prune", "--max-size", items[0]["bytes"] + items[1]["bytes"])["removed"], 1)
        self.assertEqual(self.report("list"), items[:2])

    def test_prune_and_clear_delete_only_kilns_own_files(self):
        for command in (["clear"], ["prune", "--max-size", "0"]):
            directory = self.root / command[0]
            self.precompile(CALLS[1:], "--arch", "sm_90", "--dir", directory)
            (entry,) = self.entries(directory)
            names = ["thesis.tex", "notes.kiln", "a.tmp", "a.lock", f"{entry.name}.bak", f"below/{entry.name}"]
            (directory / "below").mkdir()
            for name in names:
                (directory / name).write_text("mine")
            (directory / "link").symlink_to(directory / "below")
            self.tool(*command, "--dir", directory)
            self.assertFalse(entry.exists())
            self.assertEqual([(directory / name).read_text() for name in names], ["mine"] * len(names))


class Doctor(Sandbox):
    def statuses(self, **settings):
        return {item["subject"]: item["status"] for item in self.report("doctor", **settings)}

    def test_having_no_gpu_is_not_wrong(self):
        expected = {"settings": "ok", "driver": "absent", "NVRTC": "ok", "cpu": "ok", "cache": "ok"}
        self.assertEqual(self.statuses(), expected)

    def test_with_compiling_off_it_needs_no_nvrtc(self):
        self.assertEqual(self.statuses(KILN_COMPILE="never", KILN_NVRTC="/missing")["NVRTC"], "absent")

    def test_it_names_what_is_wrong(self):
        for subject, name, value in [
            ("NVRTC", "KILN_NVRTC", "/missing"),
            ("cache", "KILN_CACHE_DIR", "/dev/null/cache"),
            ("bundle", "KILN_BUNDLES", "missing"),
            ("settings", "KILN_CACHE_MAX", "lots"),
        ]:
            self.assertEqual(self.statuses(status=1, **{name: value})[subject], "wrong")
