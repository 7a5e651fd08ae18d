"""What plain CMake builds and installs."""

import re
import subprocess

from sandbox import BUILD, SOURCE, Sandbox


def cmake_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


class Install(Sandbox):
    def run_command(self, *command):
        return self.finish(self.start(*command)).stdout

    def test_an_installed_kiln_is_all_that_a_program_needs(self):
        self.run_command("cmake", "--install", BUILD, "--prefix", "prefix")
        lib = self.root / "prefix" / cmake_setting("CMAKE_INSTALL_LIBDIR")
        self.assertEqual([path.name for path in (self.root / "prefix/bin").iterdir()], ["kernel-cache"])
        self.assertIn("__global__", self.run_command("prefix/bin/kernel-cache", "dump", "neg", "f32:8"))
        self.assertTrue((lib / "libkiln.so").is_file())
        flags = ["-std=c++20", "-Iprefix/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lkiln"]
        self.run_command(cmake_setting("CMAKE_CXX_COMPILER"), SOURCE / "examples/demo.cpp", *flags)
        self.assertIn("Running on cpu", self.run_command("./a.out"))

    def test_an_older_standard_gets_one_error(self):
        (self.root / "old.cpp").write_text("#include <kiln/kiln.h>\n#include <kiln/dlpack.h>\n")
        compiler = cmake_setting("CMAKE_CXX_COMPILER")
        command = [compiler, "-std=c++17", "-fsyntax-only", f"-I{SOURCE}/include", self.root / "old.cpp"]
        errors = re.findall(r" error: (.*)", subprocess.run(command, capture_output=True, text=True).stderr)
        self.assertEqual(len(errors), 1, errors)
        self.assertIn("-std=c++20", errors[0])

    def test_the_library_exports_only_its_api(self):
        symbols = self.run_command("nm", "-DC", "--defined-only", "-j", BUILD / "lib/libkiln.so").splitlines()
        self.assertIn("kiln::Context::synchronize() const", symbols)
        public = re.compile(r"(typeinfo (name )?for |vtable for )?kiln::(?!detail::|cache::|device::)")
        self.assertEqual([symbol for symbol in symbols if not public.match(symbol)], [])

    def test_the_library_needs_only_the_c_and_cpp_runtimes(self):
        needed = re.findall(r"NEEDED.*\[(.*?)\.so", self.run_command("readelf", "-d", BUILD / "lib/libkiln.so"))
        self.assertIn("libc", needed)
        runtimes = {"libc", "libm", "libdl", "libpthread", "libgcc_s", "libstdc++"}
        self.assertEqual([name for name in needed if name not in runtimes and not name.startswith("ld-")], [])

    def test_without_tests_only_the_library_and_the_tool_are_built(self):
        options = ["BUILD_TESTING=OFF", "CMAKE_DISABLE_FIND_PACKAGE_GTest=ON", "CMAKE_EXPORT_COMPILE_COMMANDS=ON"]
        options.append("KILN_CUDA_INCLUDE_DIRS=" + cmake_setting("KILN_CUDA_INCLUDE_DIRS"))
        self.run_command("cmake", "-G", "Ninja", "-S", SOURCE, "-B", "plain", *(f"-D{option}" for option in options))
        commands = (self.root / "plain/compile_commands.json").read_text()
        self.assertIn("tools/kernel_cache/main.cpp", commands)
        self.assertNotRegex(commands, re.escape(str(SOURCE)) + "/(tests|examples|tools/bench|tools/cases)/")
