// SPDX-License-Identifier: BSD-3-Clause
// Decodes the packets of recorded.txt, so that a change to the wire format cannot go unnoticed.
#include "net/crypto/network_key.hpp"
#include "net/crypto/packet_protection.hpp"
#include "net/crypto/replay_window.hpp"
#include "net/greetings.hpp"
#include "net/link.hpp"
#include "runtime/shared_pool.hpp"
#include "support/eal.hpp"
#include "support/test.hpp"
#include "wire/address.hpp"
#include "wire/connection.hpp"
#include "wire/frame.hpp"
#include "wire/packet.hpp"
#include "wire/rdma.hpp"

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>
#include <vector>

namespace weft::wire {
namespace {

JobKey recorded_job_key() { return JobKey("recorded"); }

struct Recording {
    std::vector<std::byte> bytes;
    std::string meaning;
};

std::vector<Recording> read_recordings()
{
    // Meson says where it is. From the repository's root the program finds it alone.
    const char *path = std::getenv("WEFT_RECORDED_PACKETS");
    std::ifstream file(path ? path : "test/wire/recorded.txt");
    CHECK(file.is_open());
    std::vector<Recording> all(1);
    for (std::string line; std::getline(file, line);) {
        if (line.starts_with(' ')) {
            std::istringstream digits(line);
            for (unsigned byte = 0; digits >> std::hex >> byte;)
                all.back().bytes.push_back(static_cast<std::byte>(byte));
        } else if (line.empty()) {
            all.emplace_back();
        } else if (!line.starts_with('#')) {
            all.back().meaning += line + '\n';
        }
    }
    std::erase_if(all, [](const Recording &each) { return each.bytes.empty(); });
    return all;
}

/// The first whose meaning has these words.
std::vector<std::byte> recorded_with(std::string_view words)
{
    const std::vector<Recording> all = read_recordings();
    const auto found = std::ranges::find_if(
        all, [&](const Recording &each) { return each.meaning.find(words) != std::string::npos; });
    test::require(found != all.end(), words);
    return found->bytes;
}

/// Writes what the library's own types make of a packet, in the words of recorded.txt. Enumerators
/// and flags go by their names, so that a new value for one shows.
class Meaning {
public:
    Meaning(Bytes packet, bool carries_notices) : carries_notices_(carries_notices)
    {
        if (is_unconnected(packet))
            add_datagram(packet);
        else if (is_greeting(packet))
            add_greeting(packet);
        else
            add_packet(packet);
        text += '\n';
    }

    std::string text;

private:
    template <typename Enum>
    using Names = std::initializer_list<std::pair<Enum, const char *>>;

    template <typename Enum>
    static std::string name_of(Enum value, Names<Enum> names)
    {
        for (const auto &[each, name] : names)
            if (each == value)
                return name;
        return "unknown";
    }

    Meaning &add(const std::string &name, const std::string &value)
    {
        text += ' ' + name + '=' + value;
        return *this;
    }

    template <typename T>
        requires std::is_scalar_v<T>
    Meaning &add(const std::string &name, T value)
    {
        return add(name, test::show(value));
    }

    Meaning &flag(const std::string &name, unsigned flags, unsigned mask)
    {
        return add(name, (flags & mask) != 0);
    }

    Meaning &hex(const std::string &name, Bytes bytes)
    {
        std::string digits;
        for (const std::byte byte : bytes)
            for (const int shift : {4, 0})
                digits += "0123456789abcdef"[std::to_integer<int>(byte) >> shift & 0xf];
        return bytes.empty() ? *this : add(name, digits);
    }

    Meaning &begin(const std::string &words)
    {
        text += (text.empty() ? "" : "\n") + words;
        return *this;
    }

    void begin(PacketType type)
    {
        using enum PacketType;
        begin("packet " + name_of(type, {{datagram, "datagram"},
                                         {data, "data"},
                                         {ack, "ack"},
                                         {probe, "probe"},
                                         {close, "close"},
                                         {reset, "reset"},
                                         {check, "check"},
                                         {echo, "echo"},
                                         {hello, "hello"},
                                         {challenge, "challenge"},
                                         {join, "join"},
                                         {welcome, "welcome"},
                                         {refusal, "refusal"}}));
    }

    void add_datagram(Bytes packet)
    {
        Reader in(packet);
        const auto header = in.get<DatagramHeader>();
        CHECK(in.ok() && header.magic == DatagramHeader{}.magic);
        begin(header.type);
        add("version", header.version)
            .add("number", header.number)
            .hex("session", bytes_of(header.session));
        add("age_ms", header.age_ms)
            .add("destination", header.destination)
            .add("ticket", header.ticket);
        add("from", header.from).add("to", header.to);

        std::vector<std::byte> plain(in.rest().size());
        net::Cipher cipher;
        cipher.set_key(hmac(keys_.datagrams, wire::bytes_of(header.session)));
        cipher.begin_opening(header.number, packet.first(offsetof(DatagramHeader, tag)));
        cipher.update(in.rest(), plain.data());
        CHECK(cipher.end_opening(header.tag));
        Reader frame(plain);
        add_frame(frame);
    }

    void add_greeting(Bytes packet)
    {
        const Greeting greeting = decode_greeting(packet).value_or(Greeting{});
        CHECK_EQ(greeting.checksum, greeting_checksum(packet));
        begin(greeting.type);
        using enum Refusal;
        add("refusal", name_of(greeting.refusal, {{none, "none"},
                                                  {version, "version"},
                                                  {job_key, "job_key"},
                                                  {no_endpoint, "no_endpoint"},
                                                  {link, "link"},
                                                  {no_key, "no_key"}}));
        add("connection", greeting.receiver).add("offered", greeting.sender);
        add("worker", greeting.worker).add("oldest_version", greeting.oldest_version);
        add("newest_version", greeting.newest_version);
        if (greeting.newest_version < network_version)
            return;
        add("port", greeting.port).add("from", greeting.from).add("to", greeting.to);
        hex("cookie", greeting.cookie).hex("proof", greeting.mac);
        hex("ephemeral", Reader(packet.subspan(sizeof greeting)).take(sizeof(net::Key)));

        std::vector<std::byte> bare(packet.begin(), packet.end());
        Writer(&bare[offsetof(Greeting, checksum)]).put(std::uint32_t{0});
        Writer(&bare[offsetof(Greeting, mac)]).put(Tag{});
        CHECK(greeting.mac == net::mac(keys_.greetings, bare));
    }

    void add_packet(Bytes packet)
    {
        const PacketHeader header = decode_header(packet).value_or(PacketHeader{});
        begin(header.type);
        flag("encrypted", header.flags, PacketHeader::encrypted);
        flag("checksummed", header.flags, PacketHeader::checksummed);
        flag("ack_now", header.flags, PacketHeader::ack_now);
        flag("has_gap", header.flags, PacketHeader::has_gap);
        flag("bulk", header.flags, PacketHeader::bulk);
        flag("overflowed", header.flags, PacketHeader::overflowed);
        add("path", header.path).add("epoch", header.epoch);
        add("number", header.number).add("connection", header.connection);
        if (header.type == PacketType::reset)
            hex("reset_token", packet.subspan(sizeof header));
        else if ((header.flags & PacketHeader::encrypted) == 0)
            add_unencrypted(header, packet);
    }

    void add_unencrypted(const PacketHeader &header, Bytes packet)
    {
        using Mode = net::PacketProtection::Mode;
        net::PacketProtection protection(Mode(header.flags & PacketHeader::checksummed), {}, 0);
        CHECK(protection.begin_opening(header, header.number, packet));
        Reader in(packet.subspan(protection.control_offset()));
        const auto control = in.get<Control>();
        if (header.type == PacketType::data || header.type == PacketType::ack)
            add(header.type == PacketType::data ? "sequence" : "probed", control.value);
        add("piece", control.piece).add("pieces", control.pieces).add("marks", control.marks);
        add("next", control.next).add("largest", control.largest);
        if (header.type == PacketType::ack)
            hex("bitmap", in.rest());
        if (header.type >= PacketType::check)
            add_check(in);
        while (header.type == PacketType::data && control.pieces == 0 && !in.rest().empty())
            carries_notices_ ? add_notice(in) : add_frame(in);
    }

    void add_check(Reader &in)
    {
        const auto check = in.get<PathCheck>();
        add("sent_at", check.sent_at).add("ip_version", check.ip_version).add("flow", check.flow);
        add("move", check.move).add("single_datagrams", check.single_datagrams);
        add("max_datagram", check.max_datagram).add("queue_depth", check.queue_depth);
        hex("reset_token", check.reset_token);
        CHECK(in.ok());
    }

    void add_frame(Reader &packet)
    {
        const auto header = packet.get<FrameHeader>();
        Reader in(packet.take(header.length));
        add_fields(header, in);
        CHECK(packet.ok() && in.ok());
        const bool describes = header.type == Rts::type || header.type == CopyInvitation::type ||
                               header.type == Located::type;
        hex(describes ? "description" : "payload", in.rest());
    }

    Meaning &labelled(const std::string &name, const FrameHeader &header, Reader &in)
    {
        const Label label = Label::read(in, header);
        begin("frame " + name).flag("untagged", label.flags, Label::untagged);
        flag("inner", label.flags, Label::internal).add("tag", label.tag);
        return (label.flags & Label::has_data) != 0 ? add("data", label.data) : *this;
    }

    Meaning &add_credit_type(CreditType credit_type)
    {
        return add("currency",
                   name_of(credit_type, {{CreditType::bytes, "bytes"},
                                         {CreditType::announcements, "announcements"}}));
    }

    Meaning &add_access(const RmaHeader &access)
    {
        using enum RmaHeader::Kind;
        add("key", access.key).add("offset", access.offset).add("length", access.length);
        add("kind", name_of(access.kind, {{write, "write"},
                                          {read, "read"},
                                          {atomic, "atomic"},
                                          {fetching_atomic, "fetching_atomic"}}));
        flag("reported", access.flags, RmaHeader::has_data)
            .flag("done", access.flags, RmaHeader::done);
        flag("begun", access.flags, RmaHeader::begun)
            .flag("list", access.flags, RmaHeader::list)
            .add("data", access.data);
        return add("op", access.op).add("element", access.element).add("serial", access.serial);
    }

    // With no default, so that the compiler asks for each new type.
    Meaning &add_fields(const FrameHeader &header, Reader &in)
    {
        switch (header.type) {
        case FrameType::eager:
            return labelled("eager", header, in);
        case FrameType::datagram:
            return labelled("datagram", header, in);
        case FrameType::first_segment:
            labelled("first_segment", header, in);
            return add("length", in.get<FirstSegment>().length);
        case FrameType::next_segment:
            return begin("frame next_segment");
        case FrameType::rts: {
            labelled("announce", header, in);
            const auto frame = in.get<Rts>();
            return add("length", frame.length).add("id", frame.id);
        }
        case FrameType::copy_invitation:
            return begin("frame invite").add("id", in.get<CopyInvitation>().id);
        case FrameType::cts: {
            const auto frame = in.get<Cts>();
            begin("frame grant").add("id", frame.id).add("limit", frame.limit);
            return add("wanted", frame.wanted).add("sample", frame.prefix);
        }
        case FrameType::data: {
            const auto frame = in.get<Data>();
            return begin("frame data").add("id", frame.id).add("offset", frame.offset);
        }
        case FrameType::fin: {
            const auto frame = in.get<Fin>();
            return begin("frame finish").add("id", frame.id).add("unclaimed", frame.refused);
        }
        case FrameType::credit: {
            const auto frame = in.get<Credit>();
            begin("frame credit").add("amount", frame.amount).add_credit_type(frame.credit_type);
            return add("refused", frame.refused);
        }
        case FrameType::credit_request: {
            const auto frame = in.get<CreditRequest>();
            begin("frame credit_request").add("amount", frame.needed);
            return add_credit_type(frame.credit_type);
        }
        case FrameType::confirm:
            return begin("frame confirm").add("number", in.get<Confirm>().number);
        case FrameType::confirmed:
            return begin("frame confirmed").add("number", in.get<Confirmed>().number);
        case FrameType::rma_header:
            return begin("frame access").add_access(in.get<RmaHeader>());
        case FrameType::rma_data:
            return begin("frame access_data");
        case FrameType::rma_read_data:
            return begin("frame fetched");
        case FrameType::rma_ack: {
            const auto frame = in.get<RmaAck>();
            return begin("frame answer").add("count", frame.count).add("status", frame.status);
        }
        case FrameType::locate:
            return begin("frame locate").add("key", in.get<Locate>().key);
        case FrameType::located: {
            const auto frame = in.get<Located>();
            begin("frame located").add("base", frame.base).add("length", frame.length);
            return add("rights", frame.rights).add("serial", frame.serial);
        }
        case FrameType::withdraw:
            labelled("withdraw", header, in);
            return add("id", in.get<Withdraw>().id);
        case FrameType::abort:
            return begin("frame abort").add("id", in.get<Abort>().id);
        case FrameType::list_rts: {
            const auto frame = in.get<ListRts>();
            return begin("frame list").add("id", frame.id).add("is_answer", frame.is_answer);
        }
        case FrameType::placed: // It never crosses the wire.
            break;
        }
        return begin("frame unknown");
    }

    void add_notice(Reader &packet)
    {
        using enum Notice;
        const auto header = packet.get<NoticeHeader>();
        Reader in(packet.take(header.length));
        CHECK(packet.ok());
        begin("notice " + name_of(header.type, {{offer, "offer"},
                                                {joined, "joined"},
                                                {passed, "passed"},
                                                {declined, "declined"},
                                                {qp_request, "lane_request"},
                                                {qp_reply, "lane_answer"},
                                                {restart, "restart"},
                                                {rejoined, "rejoined"},
                                                {rest, "rest"}}));
        if (header.type == declined)
            hex("reason", in.rest());
        else if (header.type == restart)
            add_restart(in.get<Restart>());
        else if (header.type == rejoined)
            add("restarts", in.get<std::uint32_t>());
        else if (header.length != 0)
            add_queue(in.get<QueueAddress>());
    }

    void add_restart(const Restart &at)
    {
        add("received", at.received).add("secret", at.secret).add("queue", at.queue);
    }

    void add_queue(const QueueAddress &at)
    {
        using enum Fabric;
        hex("gid", std::as_bytes(std::span(at.gid))).add("queue", at.queue);
        add("secret", at.secret).add("connection", at.connection);
        add("packet_size", at.packet_size).add("lid", at.lid);
        add("fabric",
            name_of(at.fabric, {{infiniband, "infiniband"}, {roce, "roce"}, {efa, "efa"}}));
        add("mtu", at.mtu).add("reads_served", at.responder_resources);
        flag("reads", at.capabilities, QueueAddress::reads);
        flag("writes", at.capabilities, QueueAddress::writes);
        add("rail", at.rail);
    }

    net::DerivedKeys keys_{recorded_job_key()};
    bool carries_notices_;
};

/// Receives one datagram, and keeps what is sent.
struct OneQuestionPort final : net::Port {
    Traits traits() const override { return {Ip::loopback(), 7400, 64, true}; }
    Result<net::Route> route(const Ip &) override { return net::Route{net::min_datagram}; }
    std::size_t receive(std::span<net::Arrival> burst) override
    {
        burst[0] = {question, {Ip::loopback(), Ip::loopback(), 50553}};
        return std::exchange(is_asked, true) ? 0 : 1;
    }
    std::size_t send(const net::FourTuple &, std::span<const net::Datagram> datagrams) override
    {
        for (const net::Datagram &datagram : datagrams)
            for (const Bytes part : {datagram.head, datagram.tail})
                sent.insert(sent.end(), part.begin(), part.end());
        return datagrams.size();
    }

    std::vector<std::byte> question;
    std::vector<std::byte> sent;
    bool is_asked = false;
};

struct NoEvents final : link::Events {
    void accepted(link::ChannelPtr, EndpointIndex, const Address &) override { ++count; }
    void failed(link::Channel &, const Error &) override { ++count; }

    unsigned count = 0;
};

/// The private keys of the recorded handshake count up from a first byte.
net::Key key_counting_from(std::uint8_t first)
{
    net::Key key;
    std::ranges::generate(key, [&] { return std::byte{first++}; });
    return key;
}

MutableBytes room_in(Offer &offer) { return std::as_writable_bytes(std::span(&offer, 1)); }

/// Returns its Control and payload.
std::vector<std::byte> open_recorded(net::PacketProtection &protection, Bytes packet)
{
    const PacketHeader header = decode_header(packet).value_or(PacketHeader{});
    CHECK(protection.begin_opening(header, header.number, packet));
    std::vector<std::byte> plain(packet.size() - protection.control_offset());
    protection.read(packet.last(plain.size()), plain.data());
    CHECK(protection.end_opening(header, packet));
    return plain;
}

TEST(recorded_packets_mean_what_they_meant)
{
    std::set<std::string> kinds;
    for (const auto &[bytes, meaning] : read_recordings()) {
        const bool carries_notices = meaning.find("\nnotice") != std::string::npos;
        CHECK_EQ(Meaning(bytes, carries_notices).text, meaning);
        std::istringstream lines(meaning);
        for (std::string family, name, rest; lines >> family >> name; std::getline(lines, rest))
            kinds.insert(family + name);
    }
    constexpr std::size_t packet_types = 13;
    CHECK_EQ(kinds.size(), packet_types + static_cast<std::size_t>(FrameType::list_rts) +
                               static_cast<std::size_t>(Notice::rest));
}

TEST(what_both_sides_assume_is_as_recorded)
{
    CHECK(piece_size == 496 && sequence_window == 65536 && ack_bits == 2048 &&
          rma_window == 262144);
    CHECK(Offer::checksums == 1 && Offer::negotiates == 2 && Offer::insists == 4 &&
          Offer::single_datagrams == 8 && Offer::unencrypted == 16);
    CHECK(Offer::takes_streams == 32 && Offer::only_streams == 64 && Offer::sees_nat == 128);
    CHECK(PacketHeader::spare_port == 64 && max_paths == 16);
    CHECK(initial_credit[0] == 131072 && initial_credit[1] == 128);
    CHECK(cost_in_bytes(48) == 256 && cost_in_bytes(49) == 800 && cost_in_bytes(513) == 1344);
    CHECK_EQ(connection_tag(ConnectionStep::disconnect, 5), 0x8300000000000005);
    CHECK_EQ(std::bit_cast<std::uint32_t>(CloseStatus{5, 0, 1}), 0x80000005);
    CHECK(int(ConnectionStep::request) == 0 && int(ConnectionStep::answer) == 1 &&
          int(ConnectionStep::ready) == 2);
    CHECK(int(ConnectReply::rejected) == 0 && int(ConnectReply::accepted) == 1 &&
          int(ConnectReply::accepted_here) == 2);
    CHECK_EQ(std::bit_cast<std::uint64_t>(SrdHeader{.connection = 1, .sequence = 2}), 0x200000001U);
    std::array<std::uint32_t, 5> words{};
    Writer out(std::as_writable_bytes(std::span(words)).data());
    Extent{.address = 1, .length = 2, .key = 3}.write(out);
    CHECK(words == std::array<std::uint32_t, 5>{1, 0, 2, 0, 3});
}

TEST(the_recorded_handshake_and_its_packets_open_with_the_fixed_keys)
{
    const std::vector<std::byte> join = recorded_with("packet join");
    const std::vector<std::byte> welcome = recorded_with("packet welcome");
    const Bytes first = Bytes(join).subspan(sizeof(Greeting));
    const Bytes second = Bytes(welcome).subspan(sizeof(Greeting));
    const Secret psk = net::DerivedKeys(recorded_job_key()).handshake;
    const std::vector<std::byte> prologue =
        net::Greetings::prologue_of(load_once<Greeting>(join.data()));
    net::Noise initiator(psk, prologue);
    net::Noise responder(psk, prologue);

    Offer joining;
    CHECK(responder.read_first(first, room_in(joining)));
    CHECK_EQ(joining.connection, load_once<Greeting>(join.data()).sender);
    CHECK(joining.first_sequence == 1000 && joining.max_datagram == 1472);
    CHECK(joining.ips.count == 1 && joining.ips.ips[0] == Ip::loopback());
    CHECK(
        std::ranges::equal(initiator.write_first(key_counting_from(0), bytes_of(joining)), first));

    Offer welcoming;
    const net::SessionKeys keys =
        initiator.read_second(second, room_in(welcoming)).value_or(net::SessionKeys{});
    CHECK_EQ(welcoming.connection, load_once<Greeting>(welcome.data()).sender);
    const net::Noise::Reply reply =
        responder.write_second(key_counting_from(32), bytes_of(welcoming))
            .value_or(net::Noise::Reply{});
    CHECK(std::ranges::equal(reply.message, second));

    // Each key seals one packet here, so the second has the next epoch.
    using enum net::PacketProtection::Mode;
    net::PacketProtection sender(encrypted, keys, 1);
    net::PacketProtection receiver(encrypted, reply.keys, 1);
    for (const std::uint32_t epoch : {0U, 1U}) {
        const std::vector<std::byte> packet = recorded_with(
            "packet data encrypted=1 checksummed=0 ack_now=1 has_gap=0 bulk=0 overflowed=0 path=0 "
            "epoch=" +
            std::to_string(epoch));
        const std::vector<std::byte> plain = open_recorded(receiver, packet);
        CHECK_EQ(load_once<Control>(plain.data()).value, joining.first_sequence + epoch);
        const auto header = load_once<FrameHeader>(&plain.at(sizeof(Control)));
        const EagerFrame frame{&plain[sizeof(Control)],
                               std::uint32_t{sizeof header} + header.length, header.flags};
        CHECK(header.type == FrameType::eager && frame.tag() == 7);
        CHECK(std::ranges::equal(frame.payload(), std::as_bytes(std::span("Hello"))));

        std::vector<std::byte> again(packet.size());
        sender.seal(again.data(),
                    {.type = PacketType::data,
                     .flags = PacketHeader::ack_now,
                     .connection = welcoming.connection},
                    1 + epoch, plain, {});
        CHECK(again == packet);
    }
}

TEST(a_hello_of_wire_version_1_draws_a_refusal_that_it_can_read)
{
    test::need_eal();
    NoEvents events;
    Settings settings;
    settings.job_key = recorded_job_key();
    const Clock clock;
    const SharedPool pool(0);
    auto owned = std::make_unique<OneQuestionPort>();
    OneQuestionPort &port = *owned;
    port.question = recorded_with("newest_version=1");
    const std::unique_ptr<net::Link> listener = net::make_link(
        std::move(owned), {events, {}, false, settings, clock, {.hugepages = false}, pool});
    test::must(listener->listen(EndpointIndex{}));
    std::array<link::Packet, 4> burst;
    CHECK(listener->receive(burst) == 0 && events.count == 0);

    // By the offsets that version 1 knows.
    const Bytes answer = port.sent;
    CHECK_EQ(answer.size(), 88U);
    CHECK(std::ranges::equal(answer.first(4), pack(std::uint32_t{0x665701f4})));
    CHECK_EQ(load_once<std::uint32_t>(&answer[4]), crc32c({answer.first(4), answer.subspan(8)}));
    CHECK(std::ranges::equal(answer.subspan(8, 8), Bytes(port.question).subspan(16, 8)));
    CHECK_EQ(load_once<std::uint32_t>(&answer[32]), 0x00030003U);
}

TEST(an_acks_bitmap_is_as_recorded)
{
    net::ReplayWindow<ack_bits> numbers;
    for (const std::uint64_t number : {2040U, 2048U, 2051U, 2065U})
        numbers.add(number);
    const std::vector<std::byte> ack = recorded_with("largest=2065 bitmap=");
    CHECK(std::ranges::equal(numbers.bitmap(), Bytes(ack).last(ack_bits / 8)));
}

TEST(an_address_is_as_recorded)
{
    const weft_address recorded = {
        {2,    0,    0xe8, 0x1c, 3,  0,  0, 0x12, // Version, port, endpoint, flags, counts.
         1,    2,    3,    4,    5,  6,  7, 8,    // Host.
         0,    0,    0,    0,    0,  0,  0, 0,    // IP.
         0,    0,    0xff, 0xff, 10, 77, 0, 2,    //
         9,    0,    0,    0,    0,  0,  0, 0,    // Worker.
         10,   77,   1,    2,    10, 77, 2, 2,    // Other IPs.
         0xfd, 0x77, 0,    0,    0,  0,  0, 0,    //
         0,    0,    0,    0,    0,  0,  0, 2}};
    const Address address = test::must(decode(recorded));
    CHECK_EQ(to_string(address), "10.77.0.2:7400/3");
    CHECK(std::ranges::equal(encode(address).bytes, recorded.bytes));
    std::string others;
    for (const Ip &ip : address.other_ips.all())
        others += to_string(ip) + " ";
    CHECK_EQ(others, "10.77.1.2 10.77.2.2 fd77::2 ");

    weft_address changed = recorded;
    changed.bytes[7] = 0x13;
    CHECK_CONTAINS(test::must_fail(decode(changed), WEFT_ERR_INVALID), "too many IPs");
    changed.bytes[0] = 1;
    CHECK_CONTAINS(test::must_fail(decode(changed), WEFT_ERR_INVALID), "the same release");
}

} // namespace
} // namespace weft::wire
