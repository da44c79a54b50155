# SPDX-License-Identifier: BSD-3-Clause
"""What doc/installing.md says, done by a user who is not root and cannot see the checkout."""

import json
import os
import re
import shlex
import shutil
import subprocess

from harness import ANY_PORT, BUILD, ROOT, TESTPMD, SystemTest
from mpi_jobs import COMPONENT_PATH, LAMMPS, LAMMPS_RESULT, MPIRUN

NOBODY = 65534
BUILD_SECONDS = 500
SYSTEM_PATH = "/usr/bin:/bin:/usr/sbin:/sbin"


def files_under(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if not path.is_dir()}


class Outsider(SystemTest):
    def setUp(self):
        self.home = self.scratch_directory()
        if os.geteuid() == 0:
            os.chown(self.home, NOBODY, NOBODY)
        self.addCleanup(os.umask, os.umask(0o022))
        self.variables = {"PATH": SYSTEM_PATH, "HOME": self.home, "XDG_RUNTIME_DIR": self.home}
        for name in ("hello.c", "hello.cpp"):
            shutil.copy(ROOT / "examples" / name, self.home)

    def start_outside(self, script):
        """In a mount namespace in which the build tree and the checkout are empty."""
        if os.geteuid() == 0:
            enter, become = [], f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups"
        else:
            enter, become = ["--map-root-user"], f"unshare --map-user={NOBODY} --map-group={NOBODY}"
        hide = f'mount -t tmpfs none "$1"; mount -t tmpfs none "$2"; exec {become} sh -ec "$3"'
        command = ["unshare", "--mount", *enter, "sh", "-ec", hide, "sh", BUILD, ROOT, script]
        return self.start(*command, cwd=self.home, env=self.variables)

    def outside(self, script):
        outcome = self.start_outside(script).finish(BUILD_SECONDS)
        self.assertEqual(outcome.status, 0, outcome.stdout + outcome.stderr)
        return outcome.stdout

    def stage(self):
        """Returns the prefix of a `meson install` into the home folder."""
        staged = self.home / "staged"
        install = ("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", staged)
        self.assert_succeeded(self.execute(*install))
        (program,) = staged.rglob("weft-testpmd")
        return program.parents[1]

    def assert_they_talk(self, c_program, cpp_program, eal=""):
        pairs = {"C": (cpp_program, c_program), "C++": (c_program, cpp_program)}
        for language, (receiver, sender) in pairs.items():
            listener = self.start_outside(f"exec {receiver} {eal} -- listen {ANY_PORT}")
            self.outside(f"exec {sender} {eal} -- connect {listener.listening_address()}")
            self.assertEqual(listener.finish().stdout, f"Hello from {language}\n")


class Installed(Outsider):
    def setUp(self):
        super().setUp()
        self.prefix = self.stage()
        for file in self.prefix.rglob("*.pc"):
            file.write_text(re.sub(r"(?m)^prefix=.*", f"prefix={self.prefix}", file.read_text()))
            self.variables["PKG_CONFIG_PATH"] = file.parent
        (self.library,) = self.prefix.rglob("libweft.so")

    def test_every_header_is_installed_and_those_of_c_stand_alone(self):
        self.assertEqual(files_under(self.prefix / "include/weft"), files_under(ROOT / "lib/weft"))
        self.outside(f"""cc -std=c11 -pedantic -Wall -Werror -fsyntax-only \
            $(pkg-config --cflags weft) {self.prefix}/include/weft/*.h""")

    def test_programs_build_with_pkg_config_against_either_library(self):
        self.outside("""
            cc -c hello.c $(pkg-config --cflags weft)
            c++ -std=c++20 -c hello.cpp -o hello++.o $(pkg-config --cflags weft)
            for kind in weft weft-static; do
                cc hello.o -o c-$kind $(pkg-config --libs $kind)
                c++ hello++.o -o cpp-$kind $(pkg-config --libs $kind)
            done""")
        self.assert_they_talk("./c-weft-static", "./cpp-weft-static")
        self.assert_they_talk("./c-weft-static", "./cpp-weft-static", "--vdev=weft_udp0")
        # A driver that does not exist draws the list of those that do.
        static, built = (
            self.execute(program, "--vdev=weft_none0", "--", "listen", ANY_PORT).stderr
            for program in (self.home / "c-weft-static", BUILD / "examples/weft-hello-c")
        )
        self.assertIn("ethdev", static)
        self.assertEqual(static, built)

        self.assertRegex(self.outside("objdump -p c-weft"), r"NEEDED +libweft\.so\.\d+\n")
        self.variables["LD_LIBRARY_PATH"] = self.library.parent
        self.assert_they_talk("./c-weft", "./cpp-weft")

    def test_programs_build_with_cmake(self):
        shutil.copy(ROOT / "test/install/cmake/CMakeLists.txt", self.home)
        self.outside("cmake -G Ninja -B build; cmake --build build -j1")
        self.assert_they_talk("build/hello-c", "build/hello")

    def test_the_man_page_has_just_the_options_of_the_help(self):
        self.variables |= {"MANPATH": self.prefix / "share/man", "MANWIDTH": "200"}
        page = self.start_outside("man --warnings weft-testpmd").finish()
        self.assert_succeeded(page)
        section = re.search(r"(?ms)^OPTIONS$(.*?)^\S", page.stdout)[1]
        usage = self.execute(TESTPMD, "--", "--help").stdout

        def options(text, indent):
            heads = re.findall(rf"(?m)^ {{{indent}}}(-[-\w]+(?:, -[-\w]+)*)", text)
            return {option for head in heads for option in head.split(", ")}

        self.assertIn("--pair", options(usage, 2))
        self.assertEqual(options(section, 7), options(usage, 2), "see doc/weft-testpmd.1")


class Package(Outsider):
    def test_it_installs_and_runs_the_main_job(self):
        made = self.execute(ROOT / "buildtools/package", BUILD, self.home)
        self.assert_succeeded(made)
        # Into a root of its own. A copy of this machine's database lets dpkg check what it needs.
        self.outside(f"""
            mkdir -p root/var/lib/dpkg/info root/var/lib/dpkg/updates
            cp /var/lib/dpkg/status root/var/lib/dpkg
            cp /var/lib/dpkg/info/format root/var/lib/dpkg/info
            unshare --map-root-user dpkg --root=root --log=/dev/null --no-triggers \
                --install {shlex.quote(made.stdout.strip())} 2>log ||
                {{ grep -v 'files list file' log; exit 1; }}""")
        usr = self.home / "root/usr"
        for mode in ("pingpong --size 8", "stream --size 1M"):
            run = f"exec {usr}/bin/weft-testpmd -- --mode {mode} --count 20 --verify --json --pair"
            record = self.assert_measured(self.start_outside(run).finish())
            self.assertEqual(record["driver"], "shm")

        (provider,) = usr.glob("lib/**/libfabric/libweft-fi.so")
        offered = self.outside(f"FI_PROVIDER_PATH={provider.parent} fi_info -p weft")
        self.assertIn("provider: weft", offered)
        self.assert_open_mpi_finds_the_component(usr)
        (description,) = usr.rglob("weft.pc")
        self.assertEqual(self.outside(f"pkg-config --variable=prefix {description}"), "/usr\n")
        packed = {str(path).removesuffix(".gz") for path in files_under(usr)}
        self.assertLessEqual(set(map(str, files_under(self.stage()))), packed)

    def assert_open_mpi_finds_the_component(self, usr):
        """With the package's folder of components merged into the system's, as dpkg would."""
        (stub,) = usr.rglob("mca_pml_weft.so")
        system_folder = "/usr" / stub.parent.relative_to(usr)
        job = f"""{" ".join(MPIRUN)} -np 2 --mca pml weft --mca pml_weft_stats 1 \
            --mca pml_weft_iface lo {" ".join(LAMMPS)} 2>&1"""
        # Debian 13's mpirun points its ranks at the folder of PMIx, and the manual says what to do.
        if "OMPI_MCA_mca_base_component_path=" in self.outside(f"{' '.join(MPIRUN)} -np 1 env"):
            self.variables[COMPONENT_PATH] = "SYSTEM_DEFAULT"
        printed = self.outside(f"""
            cp -r {stub.parent} merged; cp -n {system_folder}/*.so merged
            TMPDIR=$HOME unshare --map-root-user --mount \
                sh -ec 'mount --bind merged {system_folder}; {job}'""")
        self.assertRegex(printed, LAMMPS_RESULT)
        self.assertRegex(printed, r"(?m)^weft: \S+ shm sent=[1-9]")


class Subproject(Outsider):
    def publish(self):
        """A repository of the files as they are now, committed or not."""
        skipped = shutil.ignore_patterns(".*", "build", "build-*", "__pycache__", BUILD.name)
        copy = shutil.copytree(ROOT, self.home / "weft", ignore=skipped)
        if os.geteuid() == 0:
            subprocess.run(["chown", "-R", str(NOBODY), copy], check=True)
        self.outside("""cd weft; git init -q; git add .
            git -c user.name=test -c user.email=test@example.invalid commit -qm test""")
        return copy.as_uri()

    def test_programs_build_with_weft_from_a_git_url(self):
        shutil.copy(ROOT / "test/install/meson/meson.build", self.home)
        (self.home / "subprojects").mkdir()
        (self.home / "subprojects").chmod(0o777)
        (self.home / "subprojects/weft.wrap").write_text(
            f"[wrap-git]\nurl = {self.publish()}\nrevision = HEAD\n"
            "[provide]\ndependency_names = weft\n"
        )
        self.outside("""meson setup build --force-fallback-for=weft -Dweft:rdma=disabled
            ninja -C build -j1""")
        self.assert_they_talk("build/hello-c", "build/hello")

        def names(kind):
            listed = json.loads((self.home / f"build/meson-info/intro-{kind}.json").read_text())
            return {entry["name"] for entry in listed}

        self.assertEqual(names("targets"), {"hello", "hello-c", "weft", "weft-core", "weft-pmix"})
        self.assertEqual(names("dependencies") - {"pmix"}, {"libdpdk", "numa", "libcrypto", "fmt", "threads"})

        self.outside("meson configure build -Dweft:default_library=static; ninja -C build -j1")
        self.assertNotIn("libweft", self.outside("objdump -p build/hello-c"))
        self.assert_they_talk("build/hello-c", "build/hello")
