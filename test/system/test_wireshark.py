# SPDX-License-Identifier: BSD-3-Clause
"""The dissector, in tshark: on real runs, on the recorded packets, and on damaged ones."""

import random
import re
import struct
from xml.etree import ElementTree

from harness import BUILD, ROOT, TESTPMD, SystemTest, read_line, wait_until
from namespaces import hosts_for

HELLO = BUILD / "examples" / "weft-hello"
UNENCRYPTED = "--vdev=weft_udp0,encrypt=0"
WITH_CHECKSUMS = f"{UNENCRYPTED},checksum=1"
BYTE_FIELDS = "payload description reason cookie proof gid ephemeral session reset_token bitmap".split()
END = "the capture ends here"


def recordings():
    """Each one's bytes, and the lines that say what they mean."""
    for record in (ROOT / "test/wire/recorded.txt").read_text().split("\n\n"):
        if digits := re.findall(r"(?m)^ .*", record):
            yield bytes.fromhex("".join(digits)), re.findall(r"(?m)^\w.*", record)


def recorded(words):
    return next(packet for packet, meaning in recordings() if words in "\n".join(meaning))


def shown(node, name):
    return [field.get("show") for field in node.iterfind(f".//field[@name='{name}']")]


def numbers(node, name):
    return [int(value, 0) for value in shown(node, name)]


def records(node, family, kind):
    return [
        field
        for field in node.iterfind(f".//field[@name='weft.{family}']")
        if field.get("showname").split()[1] == kind
    ]


def payload(frames):
    values = (value for frame in frames for value in shown(frame, "weft.frame.payload"))
    return bytes.fromhex("".join(values).replace(":", ""))


class Dissecting(SystemTest):
    def tshark(self, capture, *options):
        """Root cannot choose its plugins, and this one must stand in for any that is installed."""
        plugins = ["unshare", "--user", "env", f"WIRESHARK_PLUGIN_DIR={ROOT / 'usertools'}"]
        # Otherwise another protocol would take a run whose random port happens to be its own.
        reading = ["tshark", "-n", "-o", "udp.try_heuristic_first:TRUE", "-r", capture]
        home = {"PATH": "/usr/bin:/bin", "HOME": self.scratch_directory()}
        outcome = self.execute(*plugins, *reading, *options, env=home)
        self.assert_succeeded(outcome)
        self.assertEqual(re.findall("Lua Error.*", outcome.stdout), [])
        return outcome.stdout

    def dissect(self, capture, *options):
        return ElementTree.fromstring(self.tshark(capture, "-Tpdml", *options))

    def dissect_datagrams(self, datagrams, *options, kept=65535):
        """As UDP between two ports, of which the capture has kept so many bytes."""
        raw_ip, capture = 101, self.scratch_directory() / "made.pcap"
        parts = [struct.pack("<IHHIIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, raw_ip)]
        for datagram in datagrams:
            size = len(datagram)
            ip = struct.pack("!BxHIBBxxII", 0x45, 28 + size, 0, 64, 17, 0x0A4D0001, 0x0A4D0002)
            whole = ip + struct.pack("!HHHH", 50000, 7400, 8 + size, 0) + datagram
            part = whole[: 28 + kept]
            parts.append(struct.pack("<IIII", 0, 0, len(part), len(whole)) + part)
        capture.write_bytes(b"".join(parts))
        return self.dissect(capture, *options)


class RealRun(Dissecting):
    def capture(self, offloads, *runs):
        """Each run is a listener's arguments and a caller's; both take HOST:PORT last."""
        network, file = hosts_for(self, offloads), self.scratch_directory() / "run.pcap"
        with file.open("wb") as output:
            command = network.b.command("dumpcap", "-q", "-i", "eth0", "-f", "udp", "-B16", "-w-")
            dumpcap = self.start(*command, stdout=output)
        while not (line := read_line(dumpcap.stderr)).startswith("File:"):
            self.assertTrue(line, "dumpcap did not start")
        for listening, calling in runs:
            listener = self.start(*network.b.command(*listening, f"{network.b.ip}:7400"))
            caller = self.execute(*network.a.command(*calling, listener.listening_address()))
            self.assertEqual((caller.status, listener.finish().status), (0, 0), caller)
        # The kernel hands packets over in its own time.
        network.a.run(f"bash -c 'echo {END} >/dev/udp/{network.b.ip}/7399'")
        wait_until(lambda: END.encode() in file.read_bytes(), "the capture stays short")
        dumpcap.terminate()
        dumpcap.finish()
        return file

    def check_runs(self, offloads):
        def testpmd(options, *eal):
            program = (TESTPMD, *eal, "--")
            return (*program, "--listen"), (*program, *options.split(), "--connect")

        file = self.capture(
            offloads,
            ((HELLO, UNENCRYPTED, "--", "listen"), (HELLO, UNENCRYPTED, "--", "connect")),
            testpmd("--mode stream --size 300000 --count 2", UNENCRYPTED),
            testpmd("--mode pingpong --op read --size 5000 --count 3", WITH_CHECKSUMS),
            testpmd("--mode stream --size 300000 --count 2"),
        )
        *packets, last = tree = self.dissect(file)
        self.assertEqual([p for p in packets if not shown(p, "weft.type")], [])
        self.assertEqual(shown(last, "weft.type"), [])
        self.assertEqual(shown(tree, "weft.malformed") + shown(tree, "weft.bad_checksum"), [])
        self.assertEqual(list(dict.fromkeys(numbers(tree, "weft.type")))[:4], [*range(0xF0, 0xF4)])

        self.assertRegex(self.tshark(file), r"7400 data seq=\d+, eager tag=7 bytes=64")
        greeting = records(tree, "frame", "eager")[0]
        self.assertEqual(numbers(greeting, "weft.frame.tag"), [7])
        self.assertEqual(payload([greeting]), b"Hello from C++".ljust(64, b"\0"))

        # The data frames of the first large message cover it, with no gap.
        announced = records(tree, "frame", "announce")[0]
        self.assertEqual(numbers(announced, "weft.frame.length"), [300000])
        lengths = {
            numbers(frame, "weft.frame.offset")[0]: len(payload([frame]))
            for frame in records(tree, "frame", "data")
            if shown(frame, "weft.frame.id") == shown(announced, "weft.frame.id")
        }
        reached = 0
        while reached in lengths:
            reached += lengths[reached]
        self.assertEqual(reached, 300000)

        accesses = records(tree, "frame", "access")
        self.assertIn([5000], [numbers(access, "weft.frame.length") for access in accesses])
        self.assertGreaterEqual(len(payload(records(tree, "frame", "fetched"))), 3 * 5000)

        # Of the last run only the headers show. Each packet is found, however many share a datagram.
        parts = tree.iterfind(".//proto[@name='weft']")
        encrypted = [part for part in parts if shown(part, "weft.flags.encrypted") == ["1"]]
        self.assertGreater(len(encrypted), 2 * 300000 // 1472)
        for part in encrypted:
            self.assertLessEqual(int(part.get("size")), 1472)
            self.assertEqual((len(shown(part, "weft.ciphertext")), shown(part, "weft.next")), (1, []))
        self.assertRegex(self.tshark(file), r"7400 data number=\d+, encrypted bytes=\d+")
        return max(len(shown(packet, "weft.type")) for packet in packets)

    def test_packets_as_they_are_on_a_cable(self):
        self.assertEqual(self.check_runs(offloads=False), 1)

    def test_packets_that_the_kernel_has_not_yet_cut_apart(self):
        self.assertGreater(self.check_runs(offloads=True), 1)


class Recorded(Dissecting):
    def assert_shows(self, node, line):
        family, kind, *values = line.split()
        fields = {}
        for field in node.iter("field"):  # A packet's own fields come before its frames'.
            fields.setdefault(field.get("name").rpartition(".")[2], field)
        for name, _, value in (pair.partition("=") for pair in (f"type={kind}", *values)):
            field = fields[name]
            text = field.get("show")
            number = str(int(text, 0)) if re.fullmatch(r"0x\w+", text) else text
            word = field.get("showname").partition(": ")[2].partition(" (")[0]
            seen = [field.get("value")] if name in BYTE_FIELDS else [number, word]
            self.assertIn(value, seen, f"{name} of {family} {kind}")

    def test_it_reads_each_as_the_library_does(self):
        packets, meanings = zip(*recordings())
        tree = self.dissect_datagrams(packets, "-2")
        self.assertEqual(shown(tree, "weft.malformed") + shown(tree, "weft.bad_checksum"), [])
        for name, count in {"weft.no_credit": 1, "weft.refused": 1}.items():
            self.assertEqual(len(shown(tree, name)), count, name)
        for packet, meaning in zip(tree, meanings, strict=True):
            root = packet.find("proto[@name='weft']")
            parts = [part for part in root if part.get("name") in ("weft.frame", "weft.notice")]
            visible = meaning[:1] if shown(root, "weft.ciphertext") else meaning
            for node, line in zip([root, *parts], visible, strict=True):
                self.assert_shows(node, line)

    def test_an_offer_of_two_cards_is_a_notice(self):
        tree = self.dissect_datagrams([recorded("notice offer")[:-2] + b"\1\0"])
        self.assertEqual(numbers(tree, "weft.notice.rail"), [1])

    def test_pieces_are_joined_and_repeats_are_marked_in_a_capture_that_starts_late(self):
        message = random.Random(1).randbytes(1200)
        frame = struct.pack("<BBHQ", 1, 0, 8 + len(message), 7) + message

        def data(sequence, number, body, piece=0, pieces=0):
            header = struct.pack("<BxxxIQ", 0xE0, number, 0x1234567890)
            return header + struct.pack("<IBB10x", sequence, piece, pieces) + body

        cut = [data(2, 3 + at, frame[496 * at :][:496], at, 3) for at in range(3)]
        whole = data(1, 1, frame)
        datagrams = [whole, whole, data(1, 2, frame), cut[2] + cut[0], cut[1]]
        for passes in ([], ["-2"]):
            tree = self.dissect_datagrams(datagrams, *passes)
            self.assertEqual([shown(p, "weft.repeats") for p in tree], [[], [], ["1"], [], []])
            self.assertEqual([payload([p]) for p in tree], [message] * 3 + [b"", message])

    def test_encrypted_data_is_recognised_in_a_capture_that_starts_late(self):
        tree = self.dissect_datagrams([recorded("packet data encrypted=1")])
        self.assertEqual((numbers(tree, "weft.type"), len(shown(tree, "weft.ciphertext"))), ([0xE0], 1))

    def test_damage_is_marked_and_never_stops_the_script(self):
        hello, eager = recorded("packet hello"), recorded("frame eager")
        of_no_type = eager[:32] + b"\x7f" + eager[33:]
        damaged = [hello, hello[:-1] + b"?", hello[:50], eager[:-1], of_no_type]
        draw = random.Random(1)
        for packet, _ in recordings():
            damaged += [packet[: draw.randrange(len(packet))] for _ in range(3)]
            for _ in range(10):
                at = draw.randrange(min(len(packet), 40))
                damaged.append(packet[:at] + draw.randbytes(1) + packet[at + 1 :])
        tree = self.dissect_datagrams(damaged, "-d", "udp.port==7400,weft")
        for name, expected in {"bad_checksum": [1], "malformed": [2, 3, 4]}.items():
            self.assertEqual([at for at in range(5) if shown(tree[at], f"weft.{name}")], expected)

    def test_a_short_snapshot_is_no_damage(self):
        tree = self.dissect_datagrams([packet for packet, _ in recordings()], kept=50)
        self.assertEqual(shown(tree, "weft.malformed") + shown(tree, "weft.bad_checksum"), [])
        self.assertIn(7, numbers(tree, "weft.frame.tag"))
