# SPDX-License-Identifier: BSD-3-Clause
"""Weft's handshake and key updates, against dissononce: another implementation of Noise."""

import hmac
import os
import socket
import struct
from collections import namedtuple

from dissononce.cipher.aesgcm import AESGCMCipher
from dissononce.dh.x25519.x25519 import X25519DH
from dissononce.hash.sha256 import SHA256Hash
from dissononce.processing.handshakepatterns.interactive.NN import NNHandshakePattern
from dissononce.processing.impl.cipherstate import CipherState
from dissononce.processing.impl.handshakestate import HandshakeState
from dissononce.processing.impl.symmetricstate import SymmetricState
from dissononce.processing.modifiers.psk import PSKPatternModifier

from harness import ANY_PORT, PATIENCE_SECONDS, SystemTest

JOB_KEY = "recorded"
PACKETS_PER_KEY = 16
VERSION, MAGIC = 3, 0x6657
ACK, PROBE, HELLO, CHALLENGE, JOIN, WELCOME = 0xE1, 0xE2, 0xF0, 0xF1, 0xF2, 0xF3
ENCRYPTED = 1
LOOPBACK = socket.inet_pton(socket.AF_INET6, "::ffff:127.0.0.1")


def layout(codes, names):
    class Layout(namedtuple("Layout", names)):
        size = struct.calcsize(codes)

        @classmethod
        def read(cls, data):
            return cls(*struct.unpack_from(codes, data))

        def __bytes__(self):
            return struct.pack(codes, *self)

    return Layout


# As in lib/wire/packet.hpp.
Greeting = layout(
    "<BxHIQQQHH4xQHHH2x16s16s",
    "type magic checksum receiver sender worker oldest newest asked_ip port source target cookie mac",
)
Offer = layout(
    "<QQ16sIIHHI256s",
    "connection worker reset_token features first_sequence max_datagram queue_depth ip_count ips",
)
Header = layout("<BBBBIQ", "type flags path epoch number connection")
Control = layout("<IBBHII", "value piece pieces marks next largest")


def derive(label):
    return hmac.digest(JOB_KEY.encode(), f"weft 3 {label}".encode(), "sha256")


def crc32c(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (crc & 1) * 0x82F63B78
    return crc ^ 0xFFFFFFFF


def signed(greeting, message):
    """The datagram, with its MAC and its checksum."""
    bare = greeting._replace(checksum=0, mac=b"")
    mac = hmac.digest(derive("greetings"), bytes(bare) + message, "sha256")[:16]
    datagram = bytes(bare._replace(mac=mac)) + message
    return bytes(bare._replace(mac=mac, checksum=crc32c(datagram[:4] + datagram[8:]))) + message


class Cipher(AESGCMCipher):
    def rekey(self, key):
        """dissononce 0.34 keeps the tag too. Section 4.2 of the specification takes 32 bytes."""
        return super().rekey(key)[:32]


def begin_noise(join, is_initiator, dh):
    noise = HandshakeState(SymmetricState(CipherState(Cipher()), SHA256Hash()), dh)
    prologue = struct.pack("<5H", MAGIC, VERSION, join.port, join.source, join.target)
    pattern = PSKPatternModifier(0).modify(NNHandshakePattern())
    noise.initialize(pattern, is_initiator, prologue, psks=[derive("handshake")])
    assert noise.protocol_name == "Noise_NNpsk0_25519_AESGCM_SHA256"
    return noise


class Peer:
    """One connection that carries no data. Loopback does not reorder, so it keeps no old key."""

    def __init__(self, udp):
        self.udp, self.dh = udp, X25519DH()
        udp.bind(("127.0.0.1", 0))
        udp.settimeout(PATIENCE_SECONDS)
        self.port = udp.getsockname()[1]
        self.own = Offer(0x1122334455000001, 0x66778899, bytes(16), 0, 1000, 1472, 64, 1, LOOPBACK)
        self.number = self.send_epoch = self.receive_epoch = self.largest = 0

    def greet(self, kind, message=b"", receiver=0, cookie=b""):
        self.udp.send(signed(self.greeting(kind, receiver, cookie), message))

    def greeting(self, kind, receiver=0, cookie=b""):
        ids = (receiver, self.own.connection, self.own.worker)
        low, high = struct.unpack("<QQ", LOOPBACK)
        asked_ip = low ^ high if kind == CHALLENGE else 0
        return Greeting(kind, MAGIC, 0, *ids, VERSION, VERSION, asked_ip, self.port, 0, 0, cookie, b"")

    def await_greeting(self, kind):
        """Returns it and its Noise message. Repeats of earlier greetings are skipped."""
        while True:
            datagram, sender = self.udp.recvfrom(65536)
            if datagram[0] == kind:
                break
            assert HELLO <= datagram[0] < kind, datagram.hex()
        self.udp.connect(sender)
        greeting, message = Greeting.read(datagram), datagram[Greeting.size :]
        assert datagram == signed(greeting, message), "its MAC or its checksum is wrong"
        return greeting, message

    def take_offer(self, greeting, payload):
        self.other = Offer.read(payload)
        assert len(payload) == Offer.size and self.other.ips[:16] == LOOPBACK
        assert (self.other.connection, self.other.worker) == (greeting.sender, greeting.worker)

    def initiate(self, port):
        self.udp.connect(("127.0.0.1", port))
        self.greet(HELLO)
        challenge, _ = self.await_greeting(CHALLENGE)
        noise, first, offer = begin_noise(self.greeting(JOIN), True, self.dh), bytearray(), bytearray()
        noise.write_message(bytes(self.own), first)
        self.greet(JOIN, bytes(first), cookie=challenge.cookie)
        welcome, second = self.await_greeting(WELCOME)
        self.sending, self.receiving = noise.read_message(second, offer)
        self.take_offer(welcome, offer)

    def respond(self):
        hello, _ = self.await_greeting(HELLO)
        cookie = os.urandom(16)
        self.greet(CHALLENGE, receiver=hello.sender, cookie=cookie)
        join, first = self.await_greeting(JOIN)
        assert join.cookie == cookie
        noise, second, offer = begin_noise(join, False, self.dh), bytearray(), bytearray()
        noise.read_message(first, offer)
        self.take_offer(join, offer)
        self.receiving, self.sending = noise.write_message(bytes(self.own), second)
        self.greet(WELCOME, bytes(second), receiver=join.sender)

    def send_probe(self, padding):
        """Returns its length."""
        self.number += 1
        if self.number % PACKETS_PER_KEY == 0:
            self.sending.rekey()
            self.send_epoch += 1
        epoch = self.send_epoch % 256
        header = bytes(Header(PROBE, ENCRYPTED, 0, epoch, self.number, self.other.connection))
        control = Control(0, 0, 0, 0, self.other.first_sequence, self.largest)
        self.sending.set_nonce(self.number)
        sealed = self.sending.encrypt_with_ad(header, bytes(control) + bytes(padding))
        return self.udp.send(header + sealed[-16:] + sealed[:-16])

    def await_ack(self):
        """Opens every packet up to the next ack, and returns the Control of that."""
        while True:
            datagram = self.udp.recv(65536)
            if datagram[0] >= HELLO:
                continue
            header, tag, sealed = Header.read(datagram), datagram[16:32], datagram[32:]
            assert header.flags & ENCRYPTED and header.connection == self.own.connection, header
            if header.epoch != self.receive_epoch % 256:
                self.receiving.rekey()
                self.receive_epoch += 1
            self.receiving.set_nonce(header.number)
            plain = self.receiving.decrypt_with_ad(bytes(header), sealed + tag)
            self.largest = header.number
            if header.type == ACK:
                return Control.read(plain)


class Noise(SystemTest):
    def setUp(self):
        self.peer = Peer(self.enterContext(socket.socket(socket.AF_INET, socket.SOCK_DGRAM)))

    def start_weft(self, options):
        link = f"--vdev=weft_udp0,rekey={PACKETS_PER_KEY}"
        return self.start_testpmd(options, link, env={**os.environ, "WEFT_JOB_KEY": JOB_KEY})

    def exchange_probes(self):
        """For so long that the eight bits of each epoch wrap."""
        peer = self.peer
        for count in range(260 * PACKETS_PER_KEY):
            length = peer.send_probe(count % 320)
            ack = peer.await_ack()
            self.assertEqual((ack.value, ack.largest), (length, peer.number))
            self.assertEqual(ack.next, peer.own.first_sequence)
        self.assertGreater(min(peer.send_epoch, peer.receive_epoch), 256)

    def test_dissononce_encodes_nonces_as_section_12_4_says(self):
        self.assertEqual(Cipher._format_nonce(0x0102), bytes(10) + b"\x01\x02")

    def test_weft_responds(self):
        address = self.start_weft(f"--listen {ANY_PORT}").listening_address()
        self.peer.initiate(int(address.rpartition(":")[2]))
        self.exchange_probes()

    def test_weft_initiates(self):
        self.start_weft(f"--mode pingpong --connect 127.0.0.1:{self.peer.port}")
        self.peer.respond()
        self.exchange_probes()
