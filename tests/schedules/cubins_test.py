"""Only a compile to a cubin checks inline assembly, and each generation of GPU takes its own paths."""

import itertools
import json
import re

from sandbox import SOURCE, Sandbox

ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_120"]


class Cubins(Sandbox):
    def test_every_schedule_compiles_for_every_generation(self):
        self.tool("precompile", SOURCE / "tests/schedules/schedules.jsonl", "--arch", ",".join(ARCHITECTURES))
        schedules = {architecture: set() for architecture in ARCHITECTURES}
        for item in self.report("list"):
            schedules[item["architecture"]].add(item["schedule"].split(",")[0])
        for names in schedules.values():
            self.assertGreaterEqual(names, {"vector", "general", "tile", "indexed", "check", "staged"})

    def test_a_held_row_stays_out_of_local_memory(self):
        """There it would take tens of times as long, and only a benchmark would show it."""
        body = "T s = coord(2) <= coord(1) + coord(0) ? x : -INFINITY, e = exp(s - amax(s)); y = e * (1 / sum(e));"
        rows = "bf16:64x2048x2048"
        looked_up = {"op": "index_select", "dim": 0, "args": ["bf16:9000x3072", "i64:4096"]}
        for call in (
            {"rowwise": "causal", "signature": "T x -> T y", "body": body, "args": [rows, rows]},
            {
                "rowwise": "norm_in_groups",
                "signature": "T x, T w -> float q, row<128> float s",
                "body": "T v = x * rsqrt(mean(x * x)) * w; s = maximum(amax<128>(abs(v)), 1e-10f) / 448; q = v / s;",
                "args": ["f32:16384x12288", "f32:12288", "f8e4m3:16384x12288", "f32:16384x96"],
            },
            {"op": "layer_norm", "args": [{"op": "add", "args": [looked_up, "bf16:4096x3072"]}]},
        ):
            self.assert_stays_in_registers(call)

    def test_what_a_thread_keeps_for_each_element_stays_out_of_local_memory(self):
        """Coordinates, checked indices, and the results of scans and groups each take room for every element."""
        routed = {"op": "index_select", "dim": 0, "args": ["bf16:24576x4096", "i32:24576"]}
        weighted = {
            "op": "mul",
            "args": [{"op": "reshape", "shape": [6144, 4, 4096], "args": [routed]}, "f32:6144x4x1"],
        }
        self.assert_stays_in_registers(
            {"op": "add", "args": ["bf16:6144x4096", {"op": "sum", "dims": [1], "args": [weighted]}]}
        )
        masked = "T v = coord(2) > coord(1) + coord(0) ? 0 : x; "
        for body, rows, dim in (
            (masked + "y = v - mean(v);", "bf16:4096x4x4096", 1),
            (masked + "y = cumsum(v) - mean(v);", "bf16:512x32768x4", 2),
            ("T v = x - amin<32>(x); y = v / amax<32>(v);", "bf16:16384x1024", 1),
            ("y = (x - mean<32>(x)) * rsqrt(var<32>(x));", "bf16:16384x1024", 1),
            ("y = cumsum(cumsum(cumsum(cumsum(x))));", "bf16:16384x1024", 1),
        ):
            self.assert_stays_in_registers(
                {"rowwise": "kept", "signature": "T x -> T y", "body": body, "args": [rows, rows], "along": [dim]}
            )

    def assert_stays_in_registers(self, call):
        ptx = self.tool("dump", json.dumps(call), "--arch", "sm_90", "--emit", "ptx").stdout
        self.assertIn(".entry", ptx)
        self.assertEqual(ptx.count("st.local"), 0, call)

    def test_the_arguments_of_a_list_end_within_a_signed_16_bit_offset(self):
        """Past it, NVRTC 13.0 gives a block the wrong member's tiles, and only a GPU would show it."""
        copy = {"elementwise": "copy", "signature": "T x -> T y", "body": "y = x;", "each": True}
        for source, architecture in itertools.product(("f32:256x512", "f32:256x512:1,256"), ARCHITECTURES):
            call = json.dumps(copy | {"args": [source, "f32:256x512"]})
            self.tool("dump", call, "--arch", architecture, "--emit", "cubin", "-o", "list.cubin")
            sections = self.finish(self.start("readelf", "--sections", "--wide", "list.cubin")).stdout
            (size,) = re.findall(r" \.nv\.constant0\.\w+ +PROGBITS +\w+ \w+ (\w+)", sections)
            self.assertIn(int(size, 16), range(24 << 10, 32 << 10), (source, architecture))

    def test_no_built_in_kernel_takes_device_memory_of_its_own(self):
        lines = (SOURCE / "tests/schedules/schedules.jsonl").read_text().splitlines()
        for op in ("lerp", "assign", "index_add_", "softmax", "cumsum"):
            line = next(line for line in lines if line.startswith(f'{{"op": "{op}"'))
            ptx = self.tool("dump", line, "--arch", "sm_90", "--emit", "ptx").stdout
            self.assertIn(".entry", ptx)
            self.assertNotRegex(ptx, r"(?m)^\.global .*kiln", op)
