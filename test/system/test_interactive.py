# SPDX-License-Identifier: BSD-3-Clause
"""weft-testpmd's prompt, command files, live rates and Ctrl-C."""

import fcntl
import json
import os
import re
import select
import signal
import subprocess
import termios
import time
from pathlib import Path

from harness import PATIENCE_SECONDS, TESTPMD, Outcome, Process, SystemTest, read_line

RUNS = ["set size 4096", "set mode stream", "set verify on", "set touch on"]
RUNS += ["set count 300", "start"]
RUNS += ["set size 1k", "start", "start", "set op read", "set mode pingpong", "start", "quit"]


class Commands(SystemTest):
    def file_of(self, content: str | bytes) -> Path:
        path = self.scratch_directory() / "commands"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def obey(self, content: str | bytes, options: str = "--pair") -> Outcome:
        return self.start_testpmd(f"--cmdline-file={self.file_of(content)} {options}").finish()

    def test_touching_outlasts_verifying(self) -> None:
        lines = ("set touch on", "set verify on", "set verify off", "set count 10", "start")
        record = self.assert_measured(self.obey("\n".join(lines), "--pair --json"))
        self.assertEqual((record["touch"], record["verify"]), (True, False))

    def test_a_period_starts_when_it_is_asked_for(self) -> None:
        lines = ("start", "sleep 0.3", "show stats", "set stats-period 0.01", "sleep 0.3", "stop")
        records = self.obey("\n".join(lines), "--pair --json").records()
        before, *periods, total = (record["count"] for record in records)
        self.assertLessEqual(sum(periods), total - before)

    def test_a_file_runs_however_it_was_saved(self) -> None:
        untidy = "".join(f" \t{line.replace(' ', chr(9))} # é\r\n\r\n# start\r\n" for line in RUNS)
        for content in ("\n".join(RUNS) + "\nstart\n", "\ufeff" + untidy, "\r".join(RUNS[:-1]).replace(" ", "\xa0")):
            with self.subTest(content):
                outcome = self.obey(content, "--pair --json")
                self.assert_succeeded(outcome)
                keys = ("mode", "op", "size", "count", "verify", "errors")
                self.assertEqual(
                    [tuple(record[key] for key in keys) for record in outcome.records()],
                    [
                        ("stream", "send", 4096, 300, True, 0),
                        ("stream", "send", 1024, 300, True, 0),
                        ("stream", "send", 1024, 300, True, 0),
                        ("pingpong", "read", 1024, 300, True, 0),
                    ],
                )

    def test_a_wrong_line_is_named_before_anything_runs(self) -> None:
        cases = {
            "begin": ["'begin'", "help"],
            "set sise 8": ["set mode|op|size"],
            "set size": ["set size N"],
            "set size 8 9": ["set size N"],
            "set size 8x": ["'8x'", "K, M or G"],
            "set mode allreduce": ["pingpong|stream"],
            "set pool maybe": ["on or off"],
            "sleep nan": ["seconds"],
            "show \x1b[2J": [r"\x1b[2J"],
            "start\0": ["zero byte"],
            "x" * 70_000: ["64K"],
        }
        for line, words in cases.items():
            with self.subTest(line[:20]):
                outcome = self.obey(f"set count 1\r\n\r\nstart\r\n{line}\r\n")
                self.assert_refused(outcome, "commands, line 4: ", *words)

    def test_a_line_that_fails_ends_the_file(self) -> None:
        self.assert_refused(self.obey("set op fadd\nset size 9\nstart\nhelp"), "line 3: fadd")

    def test_files_that_cannot_be_read(self) -> None:
        self.assert_refused(self.obey("start".encode("utf-16")), "line 1", "UTF-16")
        folder = self.scratch_directory()
        for path, cause in ((folder, "directory"), (folder / "none", "No such file")):
            outcome = self.start_testpmd(f"--pair --cmdline-file {path}").finish()
            self.assert_refused(outcome, str(path), cause)

    def test_a_run_without_a_count_goes_on_until_it_is_stopped(self) -> None:
        outcome = self.obey("start\nshow stats\nstop\nclear stats\nshow stats", "--pair --json")
        partial, total = outcome.records()
        self.assertEqual((outcome.status, partial["span"], total["span"]), (0, "partial", "total"))
        self.assertGreaterEqual(total["count"], partial["count"])
        self.assertGreaterEqual(total["seconds"], 0.2)

    def test_show_prints_counters_that_clear_resets(self) -> None:
        show = "show peers\nshow links\nshow stats\n"
        runs = "set count 1000\nset depth 70\nstart\nset depth 30\nstart\n"
        commands = self.file_of(f"{runs}show queues\nshow config\n{show}clear stats\n{show}")
        options = f"--cmdline-file={commands} --pair --csv"
        outcome = self.start_testpmd(options, "--vdev=weft_shm0,ring=1M").finish()
        self.assertEqual((outcome.status, len(outcome.stdout.splitlines())), (0, 4))
        rows: dict[str, list[dict[str, str]]] = {}
        for noun, cells in re.findall(r"(?m)^(\w+)\n((?:  .*\n)+)", outcome.stderr):
            rows.setdefault(noun, []).append(dict(re.findall(r"(\w+): (\S+)", cells)))
        self.assertEqual(rows["settings"][0]["count"], "1000")
        self.assertIn("1M", [device.get("ring") for device in rows["device"]])
        self.assertEqual(rows["endpoint"][0]["receives"], "30")
        for noun in ("peer", "link", "worker"):
            sent = [int(row["sent_eager"]) for row in rows[noun] if row.get("driver") != "self"]
            self.assertTrue(sent[0] >= 2000 and sent[1:] == [0], (noun, sent))

    def test_with_a_pipe_both_sides_outlive_a_mistake(self) -> None:
        listener, address = self.start_listener("--vdev=weft_engine0,pool=2M")
        commands = "set pool on\nset size 8M\nstart\nbogus\nset size 64\nstart\n"
        with self.file_of(commands).open() as stdin:
            options = f"-i --count 5 --json --connect {address}"
            outcome = self.start_testpmd(options, stdin=stdin).finish()
        self.assertRegex(outcome.stderr, r"line 3: the listener says.*\n.*line 4: 'bogus'")
        self.assertEqual((outcome.status, [each["size"] for each in outcome.records()]), (0, [64]))
        self.assert_succeeded(listener.finish())

    def test_the_peer_is_served_while_no_command_comes(self) -> None:
        listener, address = self.start_listener("--vdev=weft_engine0,peer_timeout=1500ms")
        options = f"-i --count 5 --json --connect {address}"
        connector = self.start_testpmd(options, stdin=subprocess.PIPE)
        assert connector.stdin
        for pause in (0, 2.5):
            time.sleep(pause)
            connector.stdin.write(b"start\n")
            self.assertIn('"count": 5', read_line(connector.stdout))
        listener.kill()
        connector.wait(PATIENCE_SECONDS)  # Its input is still open.
        self.assert_failed(connector.finish(), address)


class AtTheTerminal(SystemTest):
    def setUp(self) -> None:
        self.keyboard, self.terminal = os.openpty()
        for descriptor in (self.keyboard, self.terminal):
            self.addCleanup(os.close, descriptor)
        self.modes = termios.tcgetattr(self.terminal)
        self.screen = ""
        self.process = self.start(
            *(TESTPMD, "--", "-i", "--pair"),
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.terminal),
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.type("", "weft> ")

    def type(self, keys: str, expected: str) -> None:
        """Reads the screen up to the end of what is expected."""
        os.write(self.keyboard, keys.encode())
        while not (found := re.search(expected, self.screen, re.DOTALL)):
            self.assertTrue(select.select([self.keyboard], [], [], PATIENCE_SECONDS)[0], self.screen)
            self.screen += os.read(self.keyboard, 4096).decode()
        self.screen = self.screen[found.end() :]

    def assert_ends_cleanly(self) -> None:
        self.assertEqual(self.process.wait(PATIENCE_SECONDS), 0)
        self.assertEqual(termios.tcgetattr(self.terminal), self.modes)

    def test_completion_help_and_history(self) -> None:
        self.type("se\tmo\tst\t\r", "weft> ")
        self.type("show \t", "stats .*histogram .*peers .*links .*queues .*config .*weft> show ")
        self.type("con\t\r", "mode: stream.*weft> ")
        self.type("set size ?", r"\[N\]: bytes in a message")
        self.type("4x\r", "set size cannot be '4x'.*weft> ")
        self.type("\x1b[A\x7fk\rshow config\r", "size: 4096")
        self.type("help\r", "clear stats .*weft> ")
        self.type("\x04", "")
        self.assert_ends_cleanly()

    def test_typing_during_a_run_and_ctrl_c(self) -> None:
        self.type("set stats-period 0.05\rstart\rshow hi", r"period +8 .*weft> show hi")
        self.type("\t\r", "below usec.*100.0000%")
        self.type("start\r", "give stop first")
        self.type("\x03", r"total +8 +[1-9]")
        self.assert_ends_cleanly()


class Interrupts(SystemTest):
    def start_watched(self, options: str) -> Process:
        return self.start_testpmd(f"{options} --stats-period 0.05 --json", start_new_session=True)

    def test_the_totals_hold_every_period(self) -> None:
        for options in ("--mode stream --count 1024G --pair", "--mode allreduce --procs 2"):
            with self.subTest(options):
                run = self.start_watched(options)
                first = json.loads(read_line(run.stdout))
                os.killpg(run.pid, signal.SIGINT)
                outcome = run.finish()
                self.assert_succeeded(outcome)
                *periods, total = first, *outcome.records()
                self.assertEqual(({each["span"] for each in periods}, total["span"]), ({"period"}, "total"))
                self.assertGreaterEqual(total["count"], sum(each["count"] for each in periods))

    def test_an_interrupted_connector_dismisses_its_listener(self) -> None:
        listener, address = self.start_listener()
        connector = self.start_testpmd(f"--mode pingpong --count 50K --json --connect {address}")
        read_line(connector.stdout)
        connector.terminate()
        outcome = connector.finish()
        self.assert_succeeded(outcome)
        self.assertNotIn(4 * 2**20, [record["size"] for record in outcome.records()])
        self.assert_succeeded(listener.finish())

    def test_an_interrupted_listener_says_so(self) -> None:
        listener, address = self.start_listener()
        connector = self.start_watched(f"--mode pingpong --connect {address}")
        read_line(connector.stdout)
        listener.send_signal(signal.SIGINT)
        served, led = listener.finish(), connector.finish()
        self.assertEqual(served.status, 0)
        self.assertRegex(served.stderr, r"served [1-9]\d* operations, with 0 errors")
        self.assert_failed(led, "the listener was interrupted")
        self.assertEqual(led.records()[-1]["span"], "total")
