"""Recording calls, and running from a bundle."""

import json

from sandbox import Sandbox, kernel_case, mode_of, pointwise_case

NEG = pointwise_case("neg")


class Recording(Sandbox):
    def recorded(self):
        lines = (self.root / "new/calls.jsonl").read_text().splitlines()
        return [json.loads(line)["args"] for line in lines if line]

    def record(self, cases, status=0):
        return self.run_program(cases, status, KILN_RECORD="new/calls.jsonl")

    def test_a_line_is_added_only_for_a_call_that_needs_a_new_kernel(self):
        self.record([NEG, pointwise_case(count=100), pointwise_case(dtype="f16")])
        self.record([pointwise_case(dtype="f16", count=50), pointwise_case(stride=2), NEG])
        self.assertEqual(self.recorded(), [["f32:8"], ["f16:8"], ["f32:8:2"]])

    def test_calls_that_hit_the_disk_cache_are_recorded_too(self):
        self.run_program([NEG])
        self.record([NEG])
        self.assertEqual(self.recorded(), [["f32:8"]])

    def test_calls_that_are_refused_or_do_not_compile_are_left_out(self):
        self.record([kernel_case(body="y = nothing;"), NEG | {"out": "f32:9"}, NEG], status=1)
        self.assertEqual(self.recorded(), [["f32:8"]])

    def test_processes_that_record_together_write_each_line_once(self):
        command = self.program([NEG, pointwise_case(dtype="f16")])
        for process in [self.start(*command, KILN_RECORD="new/calls.jsonl") for _ in range(16)]:
            self.finish(process)
        self.assertEqual(self.recorded(), [["f32:8"], ["f16:8"]])

    def test_a_manifest_saved_by_an_editor_is_extended(self):
        (self.root / "new").mkdir()
        (self.root / "new/calls.jsonl").write_bytes(b'\r\n{"op": "neg", "args": ["float32:64"]}')
        self.record([NEG, pointwise_case(dtype="f16")])
        self.assertEqual(self.recorded(), [["float32:64"], ["f16:8"]])


class Bundles(Sandbox):
    def setUp(self):
        super().setUp()
        self.bundle = self.root / "my bundle"
        self.precompile([{"op": "neg", "args": ["f32:8"]}], "--arch", "cpu", "--bundle", self.bundle, umask=0o077)
        self.info = self.bundle / "kiln-bundle.json"
        self.watch_compiler()

    def deploy(self, cases, status=0, **settings):
        return self.run_program(cases, status, **{"KILN_BUNDLES": self.bundle, "KILN_COMPILE": "never"} | settings)

    def test_a_bundle_is_readable_by_all_whatever_the_umask(self):
        self.assertEqual(mode_of(self.bundle), 0o755)
        self.assertEqual({mode_of(path) for path in self.bundle.iterdir()}, {0o644})

    def test_running_from_a_bundle_writes_nothing(self):
        before = {path: path.stat().st_mtime_ns for path in (self.bundle, *self.bundle.iterdir())}
        self.assertEqual(self.deploy([NEG], KILN_COMPILE="auto").stderr, "")
        self.assertEqual({path: path.stat().st_mtime_ns for path in before}, before)
        self.assertEqual((self.compiles(), self.cache.exists()), (0, False))

    def test_other_layouts_fall_back_and_only_the_first_warns(self):
        warnings = self.deploy([NEG, pointwise_case(stride=2), pointwise_case(stride=3, count=50)]).stderr.splitlines()
        self.assertEqual(len(warnings), 1)
        self.assertIn('"args":["f32:8:2"]', warnings[0])
        self.assertEqual(self.compiles(), 0)

    def test_with_compiling_on_they_get_tuned_kernels(self):
        self.assertEqual(self.deploy([pointwise_case(stride=2)], KILN_COMPILE="auto").stderr, "")
        self.assertEqual(self.compiles(), 1)

    def test_any_other_change_is_a_miss_that_gives_the_line_to_add(self):
        for case in (pointwise_case(dtype="f64"), pointwise_case("abs"), kernel_case()):
            before = self.compiles()
            message = self.deploy([case], status=1).stdout
            self.assertEqual(self.compiles(), before)
            line = message.split("Precompile this line:\n")[1].splitlines()[0]
            self.tool("precompile", "-", "--bundle", self.bundle, given=line)
            self.assertEqual(self.deploy([NEG, case]).stderr, "")

    def test_several_bundles_are_searched_and_a_missing_one_is_one_warning(self):
        self.precompile([{"op": "abs", "args": ["f32:8"]}], "--arch", "cpu", "--bundle", "second")
        result = self.deploy([NEG, pointwise_case("abs")], KILN_BUNDLES=f"missing:{self.bundle}::second")
        self.assertRegex(result.stderr, r"^kiln: missing is not a bundle[^\n]*\n$")

    def test_one_from_another_kiln_is_not_used_until_the_command_in_the_message_is_run(self):
        self.info.write_text(json.dumps(json.loads(self.info.read_text()) | {"generator": "0" * 32}))
        command = f'kernel-cache precompile "{self.bundle}"'
        self.assertIn(command, self.deploy([NEG], status=1).stdout)
        self.assertIn(command, self.deploy([NEG], KILN_COMPILE="auto", KILN_CACHE_DIR="").stderr)
        self.assertEqual(self.compiles(), 1)
        self.assertIn(command, self.tool("verify", "--dir", self.bundle, status=1).stdout)
        self.tool("precompile", self.bundle)
        self.assertEqual(self.deploy([NEG]).stderr, "")

    def test_one_that_anyone_may_write_to_is_not_used(self):
        self.bundle.chmod(0o777)
        self.assertIn("anyone may write", self.deploy([NEG], status=1).stdout)

    def link_entries(self):
        """As Kubernetes mounts a ConfigMap."""
        data = self.bundle.rename(self.root / "data")
        self.bundle.mkdir()
        (self.bundle / "..data").symlink_to(data)
        for path in data.iterdir():
            (self.bundle / path.name).symlink_to(f"..data/{path.name}")
        return data

    def expect_all_to_say(self, cause):
        self.assertIn(cause, self.deploy([NEG], status=1).stdout)
        self.assertIn(cause, self.tool("verify", "--dir", self.bundle, status=1).stdout)
        self.assertIn(cause, self.tool("doctor", status=1, KILN_BUNDLES=self.bundle).stdout)

    def test_one_of_symbolic_links_is_used(self):
        size = self.report("stats", "--dir", self.bundle)["bytes"]
        self.link_entries()
        self.assertEqual(self.deploy([NEG]).stderr, "")
        self.tool("verify", "--dir", self.bundle)
        self.assertEqual(self.report("stats", "--dir", self.bundle)["bytes"], size)

    def test_links_that_lead_nowhere_or_where_anyone_may_write_are_named(self):
        data = self.link_entries()
        data.chmod(0o777)
        self.expect_all_to_say("which anyone may write to")
        for path in self.entries(data):
            path.unlink()
        self.expect_all_to_say("it is a link to ..data/")

    def test_a_file_that_is_passed_over_is_named_with_the_cause(self):
        for path in self.entries(self.bundle):
            path.chmod(0o666)
        self.expect_all_to_say("anyone may write to it")
        for path in self.entries(self.bundle):
            path.chmod(0o644)
            path.write_bytes(path.read_bytes()[:-9])
        self.expect_all_to_say("truncated")
        self.assertRegex(
            self.deploy([NEG], KILN_COMPILE="auto").stderr, r"^kiln: .*\.kiln is not used: .*truncated.*\n$"
        )

    def test_a_miss_says_if_files_are_missing_or_are_for_another_machine(self):
        for path in self.entries(self.bundle):
            path.rename(path.with_name(path.name.split(".")[0] + ".hostother.kiln"))
        self.assertIn("flavor hostother", self.deploy([NEG], status=1).stdout)
        self.assertIn("flavor hostother", self.tool("doctor", status=1, KILN_BUNDLES=self.bundle).stdout)
        for path in self.entries(self.bundle):
            path.unlink()
        self.expect_all_to_say("has 0 of its")
        self.tool("precompile", self.bundle, "--arch", "sm_80", "--bundle", "other")
        self.assertIn("is not for cpu", self.deploy([NEG], status=1, KILN_BUNDLES="other").stdout)

    def test_an_empty_manifest_makes_none(self):
        for text in ("", "\ufeff\r\n\n"):
            result = self.tool("precompile", "-", "--arch", "cpu", "--bundle", "none", given=text, status=1)
            self.assertIn("no bundle was made", result.stderr)
            self.assertFalse((self.root / "none").exists())

    def test_verify_finds_a_partial_copy_and_precompile_mends_it(self):
        self.entries(self.bundle)[0].unlink()
        self.assertRegex(self.tool("verify", "--dir", self.bundle, status=1).stdout, r"has \d+ of its \d+ kernels")
        self.assertRegex(self.tool("precompile", self.bundle).stdout, "^1 compiled")
        self.tool("verify", "--dir", self.bundle)

    def test_it_is_rebuilt_for_another_architecture_from_its_own_manifest(self):
        count = len(self.entries(self.bundle))
        self.tool("precompile", self.bundle, "--arch", "sm_90")
        self.assertEqual(self.report("stats", "--dir", self.bundle)["architectures"], {"cpu": count, "sm_90": count})
        self.tool("precompile", self.bundle, "--arch", "sm_80", "--bundle", "other")
        self.assertEqual(self.report("stats", "--dir", "other")["architectures"], {"sm_80": count})
