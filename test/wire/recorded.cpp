// SPDX-License-Identifier: BSD-3-Clause
// Decodes the packets of recorded.txt, so that a change to the wire format cannot go unnoticed.
#include "reliable/receive_window.hpp"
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

constexpr std::string_view recorded_job_key = "recorded";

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
        CHECK(in.ok() && header.magic == DatagramHeader{}.magic && checksum_holds(packet));
        const JobKey key{std::string(recorded_job_key)};
        CHECK(key.verify(packet.subspan(offsetof(DatagramHeader, from)), header.proof));
        begin(header.type);
        add("version", header.version).add("from", header.from).add("to", header.to);
        add_frame(in);
    }

    void add_greeting(Bytes packet)
    {
        const Greeting greeting = decode_greeting(packet).value_or(Greeting{});
        const Offer &offer = greeting.offer;
        CHECK(checksum_holds(packet));
        begin(greeting.type);
        using enum Refusal;
        add("refusal", name_of(greeting.refusal, {{none, "none"},
                                                  {version, "version"},
                                                  {job_key, "job_key"},
                                                  {no_endpoint, "no_endpoint"},
                                                  {link, "link"},
                                                  {no_key, "no_key"}}));
        add("connection", greeting.connection).add("offered", offer.connection);
        add("incarnation", offer.incarnation).add("oldest_version", offer.oldest_version);
        add("newest_version", offer.newest_version);
        flag("checksums", offer.features, Offer::checksums);
        flag("negotiates", offer.features, Offer::negotiates);
        flag("insists", offer.features, Offer::insists);
        flag("single_datagrams", offer.features, Offer::single_datagrams);
        add("first_sequence", offer.first_sequence).add("max_datagram", offer.max_datagram);
        add("queue_depth", offer.queue_depth).add("port", offer.port);
        add("from", offer.from).add("to", offer.to);
        hex("cookie", greeting.cookie).hex("proof", greeting.proof);
    }

    void add_packet(Bytes packet)
    {
        const PacketHeader header = decode_header(packet).value_or(PacketHeader{});
        CHECK((header.flags & PacketHeader::checksummed) == 0 || checksum_holds(packet));
        begin(header.type);
        flag("checksummed", header.flags, PacketHeader::checksummed);
        flag("ack_now", header.flags, PacketHeader::ack_now);
        flag("bitmap_cut", header.flags, PacketHeader::bitmap_cut);
        add("piece", header.piece).add("pieces", header.pieces);
        add("connection", header.connection);
        if (header.type == PacketType::data || header.type == PacketType::ack)
            add(header.type == PacketType::data ? "sequence" : "probed", header.number);
        add("next", header.receipt.next).add("bitmap", header.receipt.bitmap);
        add("echo", header.receipt.echo).add("serial", header.receipt.serial);
        if (header.type != PacketType::data || header.pieces != 0)
            return;
        for (Reader in(packet.subspan(sizeof header)); !in.rest().empty();)
            carries_notices_ ? add_notice(in) : add_frame(in);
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
        flag("begun", access.flags, RmaHeader::begun).add("data", access.data);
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
                                                {restart, "restart"}}));
        if (header.type == declined)
            hex("reason", in.rest());
        else if (header.type == restart)
            add_restart(in.get<Restart>());
        else if (header.length != 0)
            add_queue(in.get<QueueAddress>());
    }

    void add_restart(const Restart &at) { add("received", at.received).add("secret", at.secret); }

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
    }

    bool carries_notices_;
};

struct Nowhere final : link::Channel {
    Nowhere() : Channel(link::min_packet_size) {}
    bool open_packet(std::size_t) override { return false; }
    void flush() override {}
    bool delivered() const override { return true; }
    void shut_down() override {}
    void release() override {}
};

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
    constexpr std::size_t packet_types = 11;
    CHECK_EQ(kinds.size(), packet_types + static_cast<std::size_t>(FrameType::datagram) +
                               static_cast<std::size_t>(Notice::restart));
}

TEST(what_both_sides_assume_is_as_recorded)
{
    CHECK(piece_size == 512 && sequence_window == 2048 && rma_window == 262144);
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

TEST(the_recorded_join_and_welcome_prove_the_key)
{
    const std::vector<Recording> all = read_recordings();
    const Greeting join = decode_greeting(all.at(2).bytes).value_or(Greeting{});
    const Greeting welcome = decode_greeting(all.at(3).bytes).value_or(Greeting{});
    const JobKey key{std::string(recorded_job_key)};
    CHECK(key.verify(join_statement(join.offer, join.cookie), join.proof));
    CHECK(key.verify(welcome_statement(welcome.offer, join.offer), welcome.proof));
}

TEST(the_rest_of_an_acks_bitmap_is_as_recorded)
{
    test::need_eal();
    Nowhere channel;
    reliable::Buffers buffers({});
    reliable::Inbox inbox(buffers);
    reliable::ReceiveWindow window(buffers, inbox, channel);
    for (const std::uint32_t sequence : {32U, 35U, 49U})
        window.accept({.type = PacketType::data, .number = sequence},
                      std::as_bytes(std::span("x")));
    reliable::ReceiveWindow::MoreBitmap more;
    CHECK_EQ(window.continue_bitmap(more), 3U);
    CHECK(more[0] == std::byte{0x09} && more[1] == std::byte{} && more[2] == std::byte{0x02});
}

TEST(an_address_is_as_recorded)
{
    const weft_address recorded = {
        {1, 0, 0xe8, 0x1c, 3, 0, 0, 0, // Version, port, endpoint.
         1, 2, 3,    4,    5, 6, 7, 8, 9, 10, 11,   12,   13, 14, 15, 16, // Host.
         0, 0, 0,    0,    0, 0, 0, 0, 0, 0,  0xff, 0xff, 10, 77, 0,  2}};
    const Address address = test::must(decode(recorded));
    CHECK_EQ(to_string(address), "10.77.0.2:7400/3");
    CHECK(std::ranges::equal(encode(address).bytes, recorded.bytes));
}

} // namespace
} // namespace weft::wire
