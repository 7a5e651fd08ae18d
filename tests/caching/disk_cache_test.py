"""What a running program does with its disk cache, also when that is damaged or can't be used."""

import os
import shutil
import subprocess

from sandbox import TOOL, Sandbox, kernel_case, mode_of, pointwise_case

CALLS = [pointwise_case("neg"), pointwise_case("abs")]


class Entries(Sandbox):
    def test_a_second_run_compiles_nothing_whatever_its_sizes(self):
        self.watch_compiler()
        self.run_program(CALLS)
        self.run_program([pointwise_case("neg", count=1001), pointwise_case("abs", count=3)])
        self.assertEqual(self.compiles(), 2)

    def test_a_damaged_entry_is_named_by_verify_and_replaced_by_a_run(self):
        self.watch_compiler()
        self.run_program(CALLS)
        entry, other = self.entries()
        good = entry.read_bytes()
        middle = len(good) // 2
        damages = {
            "truncated": good[:middle],
            "checksum": good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :],
            "empty": b"",
            "not a kiln entry": b"\x7fELF" + bytes(1000),
            "another name": other.read_bytes(),
        }
        for cause, contents in damages.items():
            with self.subTest(cause):
                entry.write_bytes(contents)
                named = self.tool("verify", status=1).stdout
                self.assertRegex(named, f"{entry}: .*{cause}")
                self.assertNotIn(other.name, named)
                before = self.compiles()
                self.assertEqual(self.run_program(CALLS).stderr, "")
                self.assertEqual(self.compiles(), before + 1)
                self.tool("verify")

    def test_kernels_of_one_name_never_share_an_entry(self):
        cases = [
            kernel_case(),
            kernel_case(fast_math=True),
            kernel_case(body="y += k;", expect=(4, 5)),
            kernel_case(body="y = c;", preamble="constexpr float c = 1;", expect=(1, 1)),
            kernel_case(body="y = c;", preamble="constexpr float c = 2;", expect=(2, 2)),
            kernel_case(body="y = k;", signature="constexpr int k -> inout T y", expect=(3, 3)),
        ]
        for case in cases:
            self.run_program([case])
        self.assertEqual(len(self.entries()), len(cases))
        self.run_program(cases, KILN_COMPILE="never")

    def test_no_name_escapes_a_directory_or_breaks_a_file_name(self):
        names = [
            "../../up",
            str(self.root / "absolute"),
            "",
            ".",
            "x" * 5000,
            'a "b"\n*/ \\',
            "ядро/核",
            "nul\0",
            "-rf",
        ]
        cases = [kernel_case(name) for name in names]
        dump = self.root / "deep/er/dump"
        self.assertEqual(self.run_program(cases, KILN_DUMP=dump).stderr, "")
        files = [path for path in self.root.rglob("*") if path.is_file() and path.parent.name != "tmp"]
        self.assertEqual(sorted(path.parent for path in files), [self.cache] * len(names) + [dump] * len(names))
        for path in files:
            self.assertRegex(path.name, r"^\w[\w.-]{1,80}$")
        # NVRTC gets the name too, in comments and in #line.
        self.precompile(
            [{k: v for k, v in c.items() if k != "expect"} | {"args": [3, "f32:2"]} for c in cases], "--arch", "sm_90"
        )
        self.assertEqual(len(self.tool("list").stdout.splitlines()), 1 + 2 * len(names))

    def test_the_least_recently_used_kernel_goes_when_the_cache_is_full(self):
        self.run_program(CALLS)
        room = sum(entry.stat().st_size for entry in self.entries()) * 5 // 4
        self.run_program([pointwise_case("neg"), pointwise_case("square")], KILN_CACHE_MAX=room)
        self.assertEqual([item["op"] for item in self.report("list")], ["square", "neg"])


class Places(Sandbox):
    def assert_one_warning(self, result, cause):
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        self.assertIn(cause, result.stderr)

    def run_confined(self, confinement, **settings):
        """Runs the program under that command, or skips the test on a system that doesn't allow it."""
        if not shutil.which(confinement[0]) or subprocess.run([*confinement, "true"], capture_output=True).returncode:
            self.skipTest(f"this system doesn't allow {confinement[0]}")
        return self.finish(self.start(*confinement, *self.program(CALLS), **settings))

    def test_the_default_is_under_xdg_cache_home_or_else_home_with_parents_made(self):
        self.run_program(CALLS[:1], KILN_CACHE_DIR=None)
        self.assertEqual(len(self.entries(self.root / "home/.cache/kiln")), 1)
        self.run_program(CALLS[:1], KILN_CACHE_DIR=None, XDG_CACHE_HOME=self.root / "x/d/g")
        self.assertEqual(len(self.entries(self.root / "x/d/g/kiln")), 1)

    def test_with_no_home_or_an_empty_setting_nothing_is_saved(self):
        self.assertEqual(self.run_program(CALLS[:1], KILN_CACHE_DIR="").stderr, "")
        self.assertEqual(self.run_program(CALLS[:1], KILN_CACHE_DIR=None, HOME=None).stderr, "")
        self.assertEqual(list(self.root.rglob("*.kiln")), [])

    def test_a_home_that_cannot_be_made_is_one_warning(self):
        self.assert_one_warning(self.run_program(CALLS, KILN_CACHE_DIR=None, HOME="/dev/null"), "/dev/null")

    def test_a_read_only_home_is_one_warning(self):
        (self.root / "home").mkdir(mode=0o555)
        bound_by_modes = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else ["env"]
        self.assert_one_warning(self.run_confined(bound_by_modes, KILN_CACHE_DIR=None), "Permission denied")

    def test_a_full_disk_is_one_warning_and_leaves_no_file(self):
        self.cache.mkdir()
        script = f'mount -t tmpfs -o size=4k,mode=700 none {self.cache} && "$@" && test -z "$(ls -A {self.cache})"'
        self.assert_one_warning(self.run_confined(["unshare", "-rm", "sh", "-c", script, "sh"]), "No space left")

    def test_a_cache_that_is_pruned_or_removed_during_the_run_is_no_trouble(self):
        for command in (f"{TOOL} prune --max-size 0", f"rm -r {self.cache}"):
            with self.subTest(command):
                self.watch_compiler(command)
                self.assertEqual(self.run_program(CALLS + CALLS).stderr, "")
                self.assertEqual(self.compiles(), 2)
                self.assertEqual([item["op"] for item in self.report("list")], ["abs"])

    def test_the_cache_is_private_whatever_the_umask(self):
        self.run_program(CALLS[:1], umask=0)
        self.assertEqual([mode_of(path) for path in (self.cache, *self.entries())], [0o700, 0o600])

    def test_a_cache_that_anyone_may_write_to_is_not_loaded_from(self):
        self.run_program(CALLS)
        self.cache.chmod(0o1777)
        self.watch_compiler()
        self.assert_one_warning(self.run_program(CALLS), "anyone may write")
        self.assertEqual(self.compiles(), 2)
        self.assertIn("anyone may write", self.tool("doctor", status=1).stdout)

    def test_a_setting_that_cannot_be_read_is_an_error_that_names_it(self):
        for name in ("KILN_CACHE_MAX", "KILN_COMPILE", "KILN_LOG"):
            self.assertIn(name, self.run_program(CALLS, status=1, **{name: "lots"}).stdout)


class Seeing(Sandbox):
    def test_the_log_says_how_a_kernel_differs_from_the_nearest_one_known(self):
        calls = [pointwise_case(), pointwise_case(count=99), pointwise_case(stride=2)]
        first, second = self.run_program(calls, KILN_LOG="cache").stderr.splitlines()
        self.assertRegex(first, r"^kiln: miss: neg f32->f32 .* for cpu: compiled in [\d.]+ ms; it is the first")
        self.assertRegex(
            second, r"differs from the nearest known kernel in layout \(reads single elements.* not reads vectors"
        )

        read, compiled = self.run_program([calls[0], pointwise_case(dtype="i32")], KILN_LOG="cache").stderr.splitlines()
        self.assertIn(f"read from {self.cache}", read)
        self.assertTrue(compiled.endswith("in dtypes (i32->i32, not f32->f32)"), compiled)

    def test_the_log_also_knows_the_kernels_of_earlier_runs(self):
        self.run_program([kernel_case()])
        log = self.run_program([kernel_case(body="y = y * k;")], KILN_LOG="cache").stderr
        self.assertIn("nearest known kernel in definition", log)

    def test_dump_writes_every_kernel_used_even_one_from_the_cache_or_one_that_fails(self):
        self.run_program(CALLS[:1])
        self.run_program([CALLS[0], kernel_case("broken", "y = nothing;")], status=1, KILN_DUMP="a/b")
        broken, neg = sorted((self.root / "a/b").iterdir())
        self.assertRegex(neg.name, r"^neg-[0-9a-f]+\.cu$")
        self.assertEqual(neg.read_text(), self.tool("dump", "neg", "f32:8").stdout)
        self.assertIn("y = nothing;", broken.read_text())

    def test_a_dump_or_record_that_cannot_be_written_is_one_warning(self):
        for name in ("KILN_DUMP", "KILN_RECORD"):
            self.assertEqual(len(self.run_program(CALLS, **{name: "/dev/null/x"}).stderr.splitlines()), 1)
