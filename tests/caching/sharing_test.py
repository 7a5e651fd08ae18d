"""Many processes on one cache directory."""

import signal
import time

from sandbox import TOOL, Sandbox, json_lines, pointwise_case

CALLS = [pointwise_case("neg"), pointwise_case("abs"), pointwise_case("square", "i32")]


class Sharing(Sandbox):
    def start_stuck_compiler(self):
        """Returns a program that is within its first compile, and stays there until it is killed."""
        stuck = self.root / "stuck"
        self.watch_compiler(f"if mkdir {stuck} 2>/dev/null; then while kill -0 $PPID; do sleep 0.1; done; exit 1; fi")
        process = self.start(*self.program(CALLS))
        while not stuck.exists():
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        return process

    def assert_cache_is_whole(self):
        self.assertEqual(self.report("verify"), {"entries": len(CALLS), "damaged": [], "problem": None})

    def test_32_processes_compile_each_kernel_once_between_them(self):
        self.watch_compiler()
        command = self.program(CALLS)
        for process in [self.start(*command) for _ in range(32)]:
            self.assertEqual(self.finish(process).stderr, "")
        self.assertEqual(self.compiles(), len(CALLS))
        self.assertEqual(sorted(self.cache.iterdir()), self.entries())
        self.assert_cache_is_whole()

    def test_32_precompiles_for_a_gpu_do_so_too(self):
        (self.root / "calls.jsonl").write_text(json_lines({"op": c["op"], "args": ["f32:8"]} for c in CALLS))
        processes = [self.start(TOOL, "precompile", "calls.jsonl", "--arch", "sm_90", "-j", "1") for _ in range(32)]
        self.assertEqual(sum(int(self.finish(process).stdout.split()[0]) for process in processes), len(CALLS))
        self.assert_cache_is_whole()

    def test_killing_the_one_that_compiles_lets_one_other_take_over(self):
        victim = self.start_stuck_compiler()
        others = [self.start(*self.program(CALLS)) for _ in range(7)]
        time.sleep(0.3)
        victim.kill()
        self.finish(victim, status=-signal.SIGKILL)
        for process in others:
            self.finish(process)
        # Had the lock outlived its holder, each of the others would have given up on it and compiled.
        self.assertEqual(self.compiles(), 1 + len(CALLS))
        self.assert_cache_is_whole()

    def test_a_lock_that_is_held_too_long_is_passed_by(self):
        holder = self.start_stuck_compiler()
        self.run_program(CALLS)
        self.assertIsNone(holder.poll())
        holder.kill()
        self.finish(holder, status=-signal.SIGKILL)
        self.assert_cache_is_whole()

    def test_a_kill_at_any_time_leaves_no_bad_entry(self):
        manifest = self.root / "calls.jsonl"
        dtypes = ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f16", "bf16", "f32", "f64"]
        manifest.write_text(json_lines([{"op": "square", "args": ["T:8"], "for": {"T": dtypes}}]))
        for delay in range(0, 300, 20):
            process = self.start(TOOL, "precompile", manifest, "--arch", "sm_90", "-j", "2")
            time.sleep(delay / 1000)
            process.kill()
            process.communicate()
            self.tool("verify")
        self.tool("precompile", manifest, "--arch", "sm_90")
        self.assertEqual(self.report("verify")["entries"], len(dtypes))
        self.tool("clear")
        self.assertEqual(list(self.cache.iterdir()), [])
