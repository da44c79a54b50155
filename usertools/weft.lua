-- SPDX-License-Identifier: BSD-3-Clause
-- Wireshark dissector for Weft's packets (lib/wire/packet.hpp), and the frames (frame.hpp) and RDMA
-- notices (rdma.hpp) inside them. See doc/telemetry.md.
local weft = Proto("weft", "Weft")

local DATAGRAM, DATA, ACK, PROBE, CLOSE, RESET = 0xd0, 0xe0, 0xe1, 0xe2, 0xe3, 0xe4
local HELLO, REFUSAL = 0xf0, 0xf4
local HEADER_SIZE, GREETING_SIZE, DATAGRAM_HEADER_SIZE, PIECE_SIZE = 32, 88, 28, 512
local FEATURES_END = 40 -- In a greeting.
local DECLINED = 4

local packet_names = {
    [DATAGRAM] = "datagram",
    [DATA] = "data", [ACK] = "ack", [PROBE] = "probe", [CLOSE] = "close", [RESET] = "reset",
    [HELLO] = "hello", [0xf1] = "challenge", [0xf2] = "join", [0xf3] = "welcome",
    [REFUSAL] = "refusal",
}

local function from_zero(names)
    local numbered = {}
    for index, name in ipairs(names) do numbered[index - 1] = name end
    return numbered
end

---- Layouts: each is a list of the fields as they follow each other.

local fields = {}

local function declare(name, make, label, ...)
    fields[name] = fields[name] or make("weft." .. name, label, ...)
    return fields[name]
end

local function field(name, size, make, label, ...)
    return { name = name:match("[^.]*$"), size = size, proto = declare(name, make, label, ...) }
end

local function number(name, size, label, names)
    local made = field(name, size, ProtoField["uint" .. 8 * size], label, base.DEC, names)
    made.names = names
    return made
end

local function hex(name, size, label)
    return field(name, size, ProtoField["uint" .. 8 * size], label, base.HEX)
end

local function bytes(name, size, label)
    local made = field(name, size, ProtoField.bytes, label)
    made.opaque = true
    return made
end

-- `bits` holds a mask, a name and a label for each flag.
local function flags(name, size, label, bits)
    local made = hex(name, size, label)
    made.bits = {}
    for index, flag in ipairs(bits) do
        local flag_name = name .. "." .. flag[2]
        made.bits[index] = declare(flag_name, ProtoField.bool, flag[3], 8 * size, nil, flag[1])
    end
    return made
end

local function unused(size) return { size = size } end

-- Puts a frame's field into the line that sums the frame up.
local function shown(made)
    made.shown = true
    return made
end

local packet_type = field("type", 1, ProtoField.uint8, "Type", base.HEX, packet_names)
local checksum = hex("checksum", 4, "Checksum")
local connection = hex("connection", 8, "Connection")
local magic = hex("magic", 2, "Magic")
local proof = bytes("proof", 16, "Proof of the job key")
local from, to = number("from", 2, "From endpoint"), number("to", 2, "To endpoint")

local function header_with(its_number)
    return {
        packet_type,
        flags("flags", 1, "Flags", {
            { 1, "checksummed", "Checksummed" },
            { 2, "ack_now", "Acknowledge now" },
            { 4, "bitmap_cut", "More has arrived than the bitmap shows" },
        }),
        number("piece", 1, "Piece"), number("pieces", 1, "Pieces"), checksum, connection,
        its_number,
        number("next", 4, "Next sequence number expected"),
        hex("bitmap", 4, "Bitmap of later arrivals"),
        number("echo", 2, "Last serial received"), number("serial", 2, "Serial"),
    }
end

local headers = {
    [DATA] = header_with(number("sequence", 4, "Sequence number")),
    [ACK] = header_with(number("probed", 4, "Longest probe answered")),
    [PROBE] = header_with(unused(4)),
    [CLOSE] = header_with(hex("farewell", 4, "An RDMA link's farewell")),
    [RESET] = header_with(unused(4)),
}

local refusals = from_zero { "none", "version", "job_key", "no_endpoint", "link", "no_key" }
local greeting = {
    packet_type, number("refusal", 1, "Refusal", refusals), magic, checksum, connection,
    hex("offered", 8, "The sender's connection"), hex("incarnation", 8, "Incarnation"),
    number("oldest_version", 2, "Oldest version"), number("newest_version", 2, "Newest version"),
    flags("features", 4, "Features", {
        { 1, "checksums", "Asks for checksums" },
        { 2, "negotiates", "Has an RDMA link" },
        { 4, "insists", "Takes no peer without one" },
        { 8, "single_datagrams", "Asks for single datagrams" },
    }),
    number("first_sequence", 4, "First sequence number"),
    number("max_datagram", 2, "Longest datagram"), number("queue_depth", 2, "Queue depth"),
    number("port", 2, "Weft port"), from, to, unused(2), bytes("cookie", 16, "Cookie"), proof,
}

local datagram_header = {
    packet_type, number("version", 1, "Version"), magic, checksum, proof, from, to,
}

local label_flags = flags("frame.flags", 1, "Flags", {
    { 4, "untagged", "Untagged" },
    { 8, "has_data", "Has immediate data" },
    { 16, "inner", "Of a collective or of connection management" },
})
local HAS_DATA = 8
local tag = shown(number("frame.tag", 8, "Tag"))
local data = number("frame.data", 8, "Immediate data")
local length = shown(number("frame.length", 8, "Length"))
local id = shown(number("frame.id", 8, "Transfer"))
local offset = shown(number("frame.offset", 8, "Offset"))
local key = hex("frame.key", 8, "Region's key")
local region_serial = number("frame.serial", 4, "Region's serial")
local amount = shown(number("frame.amount", 4, "Amount"))
local currencies = from_zero { "bytes", "announcements" }
local currency = shown(number("frame.currency", 2, "Currency", currencies))
local confirmation = shown(number("frame.number", 8, "Confirmation"))
local payload = declare("frame.payload", ProtoField.bytes, "Payload")
local description = declare("frame.description", ProtoField.bytes, "For the driver")

local kinds = from_zero { "write", "read", "atomic", "fetching_atomic" }
local operators = from_zero {
    "min", "max", "sum", "difference", "product", "logical_or", "logical_and", "logical_xor", "or",
    "and", "xor", "load", "store", "swap_if_eq", "swap_if_ne", "swap_if_le", "swap_if_lt",
    "swap_if_ge", "swap_if_gt", "masked_swap", "and_xor",
}
local elements = from_zero {
    "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "int128", "uint128",
    "float", "double", "long_double", "float_complex", "double_complex", "long_double_complex",
}
local statuses = {
    [0] = "ok", [-15] = "key", [-16] = "range", [-17] = "rights", [-18] = "alignment",
}
local status = shown(field("frame.status", 4, ProtoField.int32, "Status", base.DEC, statuses))
status.signed, status.names = true, statuses

-- By type, from 1. A labelled frame has a tag, and perhaps immediate data, before its fields.
local frames = {
    { name = "eager", labelled = true, tail = payload },
    { name = "first_segment", labelled = true, length, tail = payload },
    { name = "next_segment", tail = payload },
    { name = "announce", labelled = true, length, id, tail = description },
    { name = "invite", id, tail = description },
    {
        name = "grant", id, shown(number("frame.limit", 8, "Send up to")),
        number("frame.wanted", 8, "Wanted"), number("frame.sample", 8, "Is a sample"),
    },
    { name = "data", id, offset, tail = payload },
    { name = "finish", id, number("frame.unclaimed", 8, "No receive took it") },
    { name = "credit", amount, currency, shown(number("frame.refused", 2, "Refused")) },
    { name = "credit_request", amount, currency, unused(2) },
    { name = "confirm", confirmation },
    { name = "confirmed", confirmation },
    {
        name = "access", key, offset, length, data, shown(number("frame.kind", 1, "Kind", kinds)),
        flags("frame.access", 1, "Access flags", {
            { 1, "reported", "Has immediate data" },
            { 2, "done", "Done by the initiator" },
            { 4, "begun", "Begun by a card" },
        }),
        number("frame.op", 1, "An atomic's operator", operators),
        number("frame.element", 1, "An atomic's type", elements),
        region_serial, tail = payload,
    },
    { name = "access_data", tail = payload },
    { name = "fetched", tail = payload },
    { name = "answer", shown(number("frame.count", 4, "Accesses")), status },
    { name = "locate", key },
    {
        name = "located", hex("frame.base", 8, "Base"), length, hex("frame.rights", 4, "Rights"),
        region_serial, tail = description,
    },
    { name = "datagram", labelled = true, tail = payload },
}

local function queue_notice(name)
    return {
        name = name, may_be_empty = true,
        bytes("notice.gid", 16, "GID"), shown(number("notice.queue", 4, "Queue pair")),
        hex("notice.secret", 4, "First packet number, or key"),
        hex("notice.connection", 4, "Connection on EFA"),
        number("notice.packet_size", 4, "Packet size"), number("notice.lid", 2, "LID"),
        shown(number("notice.fabric", 1, "Fabric", { "infiniband", "roce", "efa" })),
        number("notice.mtu", 1, "MTU", { "256", "512", "1024", "2048", "4096" }),
        number("notice.reads_served", 1, "Reads served at once"),
        flags("notice.abilities", 1, "Abilities", {
            { 1, "reads", "Reads" }, { 2, "writes", "Writes" },
        }),
        unused(2),
    }
end

local notices = {
    queue_notice("offer"), { name = "joined" }, { name = "passed" },
    { name = "declined", tail = declare("notice.reason", ProtoField.string, "Reason") },
    queue_notice("lane_request"), queue_notice("lane_answer"),
    {
        name = "restart", shown(number("notice.received", 8, "Packets received")),
        hex("notice.secret", 4, "First packet number, or key"), unused(4),
    },
}

-- Frames and notices both start with a type, a byte of flags and the length of the rest.
local function family(name, title, layouts)
    local names = {}
    for index, layout in ipairs(layouts) do names[index] = layout.name end
    return {
        title = title,
        layouts = layouts,
        whole = declare(name, ProtoField.none, title),
        type = number(name .. ".type", 1, "Type", names).proto,
        size = number(name .. ".size", 2, "Bytes that follow").proto,
    }
end
local frame_family = family("frame", "Frame", frames)
local notice_family = family("notice", "RDMA notice", notices)

local payload_length = declare("frame.payload_length", ProtoField.uint32, "Payload length")
local repeats = declare("repeats", ProtoField.framenum, "First sent in")
local tails = {
    [DATA] = declare("piece_bytes", ProtoField.bytes, "Piece of a packet"),
    [ACK] = declare("more_bitmap", ProtoField.bytes, "Rest of the bitmap"),
    [PROBE] = declare("padding", ProtoField.bytes, "Padding"),
}

local function finding(name, text, group, severity)
    return ProtoExpert.new("weft." .. name, text, expert.group[group], expert.severity[severity])
end
local experts = {
    malformed = finding("malformed", "Too short, or of no known type", "MALFORMED", "ERROR"),
    bad_checksum = finding("bad_checksum", "Wrong CRC-32C", "CHECKSUM", "ERROR"),
    retransmission = finding("retransmission", "Retransmission", "SEQUENCE", "NOTE"),
    refused = finding("refused", "Connection refused", "RESPONSE_CODE", "WARN"),
    no_credit = finding("no_credit", "The receiver refuses credit", "SEQUENCE", "WARN"),
}
weft.fields = fields
weft.experts = experts

---- Reading

-- How much of the packet in hand the capture's snapshot length has left out.
local left_out = 0

local crc_table = {}
for byte = 0, 255 do
    local crc = byte
    for _ = 1, 8 do crc = bit.bxor(bit.rshift(crc, 1), bit.band(crc, 1) * 0x82f63b78) end
    crc_table[byte] = crc
end

local function checksum_holds(packet)
    local text, crc = packet:raw(0, 4) .. packet:raw(8), -1
    for at = 1, #text do
        crc = bit.bxor(crc_table[bit.band(bit.bxor(crc, text:byte(at)), 0xff)], bit.rshift(crc, 8))
    end
    return bit.bnot(crc) == packet(4, 4):le_int()
end

local function size_of(layout)
    local size = 0
    for _, each in ipairs(layout) do size = size + each.size end
    return size
end

local function add_field(tree, range, each)
    local item = each.opaque and tree:add(each.proto, range) or tree:add_le(each.proto, range)
    for _, flag in ipairs(each.bits or {}) do item:add_le(flag, range) end
    return item
end

local function text_of(range, each)
    if each.size == 8 then return tostring(range:le_uint64()) end
    local value = each.signed and range:le_int() or range:le_uint()
    return (each.names or {})[value] or value
end

-- As many as were captured. Returns where they end, and adds the shown ones to `words`.
local function add_fields(tree, tvb, at, layout, words)
    for _, each in ipairs(layout) do
        if at + each.size > tvb:len() then break end
        local range = tvb(at, each.size)
        if each.proto then add_field(tree, range, each) end
        if each.shown then words[#words + 1] = each.name .. "=" .. text_of(range, each) end
        at = at + each.size
    end
    return at
end

-- Adds one frame or notice. Returns where it ends, or nothing if the rest cannot be read.
local function add_record(tree, tvb, at, kind, summary)
    local stop = at + 4 <= tvb:len() and at + 4 + tvb(at + 2, 2):le_uint()
    if not stop or stop > tvb:len() + left_out then
        if stop or left_out == 0 then tree:add_proto_expert_info(experts.malformed) end
        return nil
    end
    local captured = math.min(stop, tvb:len())
    local layout = kind.layouts[tvb(at, 1):uint()] or { name = "unknown" }
    local item = tree:add(kind.whole, tvb(at, captured - at))
    item:add(kind.type, tvb(at, 1))
    local label = {}
    if layout.labelled then
        add_field(item, tvb(at + 1, 1), label_flags)
        label = bit.band(tvb(at + 1, 1):uint(), HAS_DATA) ~= 0 and { tag, data } or { tag }
    end
    item:add_le(kind.size, tvb(at + 2, 2))

    local words, tail = { layout.name }, at + 4 + size_of(label) + size_of(layout)
    if tail <= captured then
        add_fields(item, tvb, add_fields(item, tvb, at + 4, label, words), layout, words)
        if layout.tail and tail < captured then
            item:add(layout.tail, tvb(tail, captured - tail))
        end
        if layout.tail == payload then
            item:add(payload_length, stop - tail):set_generated()
            words[#words + 1] = "bytes=" .. stop - tail
        elseif layout.name == "credit" and tvb(tail - 2, 2):le_uint() ~= 0 then
            item:add_proto_expert_info(experts.no_credit)
        end
    end
    local is_short = tail > stop and not (layout.may_be_empty and stop == at + 4)
    if is_short or (layout.name == "unknown" and kind == frame_family) then
        item:add_proto_expert_info(experts.malformed)
    end
    summary[#summary + 1] = table.concat(words, " ")
    item:set_text(kind.title .. ": " .. summary[#summary])
    return stop
end

---- What earlier packets have shown. Connections go by the receiver's id, as its eight bytes.

local negotiates, declined_in, first_sent, pieces_of

function weft.init()
    negotiates, declined_in, first_sent, pieces_of = {}, {}, {}, {}
end

local function note_greeting(packet)
    local receiver, sender = packet:raw(8, 8), packet:raw(16, 8)
    local offers_rdma = bit.band(packet(36, 1):uint(), 2) ~= 0
    negotiates[sender] = { sender_does = offers_rdma }
    local other = negotiates[receiver]
    if other then
        other.both = other.sender_does and offers_rdma
        negotiates[sender].both = other.both
    end
end

-- Between two RDMA links a connection carries notices, and frames only after one that declines.
local function first_family(receiver, sequence)
    local declined = declined_in[receiver]
    local is_later = declined and (declined - sequence) % 2 ^ 32 >= 2 ^ 31
    return (negotiates[receiver] or {}).both and not is_later and notice_family or frame_family
end

local function add_records(tree, tvb, at, packet, summary)
    local receiver, sequence = packet:raw(8, 8), packet(16, 4):le_uint()
    local kind = first_family(receiver, sequence)
    while at and at < tvb:len() do
        local declines = kind == notice_family and tvb(at, 1):uint() == DECLINED
        at = add_record(tree, tvb, at, kind, summary)
        if declines then declined_in[receiver], kind = sequence, frame_family end
    end
end

-- The frames of a packet that was cut are shown with the piece that completes it.
local function add_piece(tree, packet, place, summary)
    local piece, count = packet(2, 1):uint(), packet(3, 1):uint()
    summary[#summary + 1] = "piece " .. piece + 1 .. " of " .. count
    if packet:len() == HEADER_SIZE or left_out > 0 then return end
    tree:add(tails[DATA], packet(HEADER_SIZE))
    local name = packet:raw(8, 12)
    local held = pieces_of[name] or {}
    pieces_of[name] = held
    held[piece] = held[piece] or packet:bytes(HEADER_SIZE)
    local whole = ByteArray.new()
    for index = 0, count - 1 do
        if not held[index] then return end
        whole:append(held[index])
    end
    held.completed_at = held.completed_at or place
    if held.completed_at == place then
        add_records(tree, whole:tvb("Weft packet"), 0, packet, summary)
    end
end

local function add_data(tree, packet, pinfo, place, summary)
    local name = packet:raw(8, 12) .. packet:raw(2, 1)
    local first = first_sent[name] or { frame = pinfo.number, serial = packet:raw(30, 2) }
    first_sent[name] = first
    summary[1] = summary[1] .. " seq=" .. packet(16, 4):le_uint()
    -- One with the same serial was only captured twice.
    if first.serial ~= packet:raw(30, 2) then
        tree:add(repeats, first.frame):set_generated():add_proto_expert_info(experts.retransmission)
        summary[1] = summary[1] .. " [retransmission]"
    end
    if packet(3, 1):uint() ~= 0 then return add_piece(tree, packet, place, summary) end
    add_records(tree, packet, HEADER_SIZE, packet, summary)
end

local function layout_of(type)
    if type == DATAGRAM then return datagram_header end
    return headers[type] or (packet_names[type] and greeting)
end

-- Adds one packet, which is `place` in the capture, and returns the parts of its summary.
local function add_packet(root, packet, pinfo, place)
    local type = packet(0, 1):uint()
    local layout, summary = layout_of(type), { packet_names[type] or "unknown" }
    local tree = root:add(weft, packet()):append_text(", " .. summary[1])
    if not layout or packet:len() + left_out < size_of(layout) then
        tree:add_proto_expert_info(experts.malformed)
        return summary
    end
    add_fields(tree, packet, 0, layout)
    if packet:len() < math.min(size_of(layout), FEATURES_END) then return summary end
    local has_checksum = not headers[type] or bit.band(packet(1, 1):uint(), 1) ~= 0
    if has_checksum and left_out == 0 and not checksum_holds(packet) then
        tree:add_proto_expert_info(experts.bad_checksum)
        summary[1] = summary[1] .. " [wrong checksum]"
    elseif type == DATA then
        add_data(tree, packet, pinfo, place, summary)
    elseif type == DATAGRAM then
        add_record(tree, packet, DATAGRAM_HEADER_SIZE, frame_family, summary)
    elseif type == REFUSAL then
        tree:add_proto_expert_info(experts.refused)
        summary[2] = refusals[packet(1, 1):uint()]
    elseif layout == greeting then
        if not pinfo.visited then note_greeting(packet) end
    else
        summary[1] = summary[1] .. " next=" .. packet(20, 4):le_uint()
        if tails[type] and packet:len() > HEADER_SIZE then
            tree:add(tails[type], packet(HEADER_SIZE))
        end
    end
    return summary
end

-- Where the frames that start at `at` end, going by their lengths alone.
local function end_of_frames(tvb, at)
    while at + 4 <= tvb:len() and frames[tvb(at, 1):uint()] do
        at = at + 4 + tvb(at + 2, 2):le_uint()
    end
    return at
end

-- With UDP's segmentation or receive offload, a capture shows several packets as one datagram.
-- Returns where the one after that at `at` starts, if there is one.
local function next_packet(tvb, at)
    local type, body = tvb(at, 1):uint(), at + HEADER_SIZE
    if body + HEADER_SIZE > tvb:len() then return nil end
    local start
    if type == DATAGRAM then
        start = body + tvb(body - 2, 2):le_uint()
    elseif not headers[type] then
        start = at + GREETING_SIZE
    elseif type == DATA and tvb(at + 3, 1):uint() == 0 then
        start = end_of_frames(tvb, body)
    elseif type == DATA and tvb(at + 2, 1):uint() + 1 < tvb(at + 3, 1):uint() then
        start = body + PIECE_SIZE
    else
        local found = tvb:raw(body + 8):find(tvb:raw(at + 8, 8), 1, true)
        start = found and body + found - 1
    end
    if start and start + HEADER_SIZE <= tvb:len() and packet_names[tvb(start, 1):uint()] then
        return start
    end
end

function weft.dissector(tvb, pinfo, root)
    if tvb:len() == 0 then return 0 end
    pinfo.cols.protocol = "Weft"
    local at, count, first = 0, 0, nil
    while at do
        local following = next_packet(tvb, at)
        left_out = following and 0 or tvb:reported_len() - tvb:len()
        local packet = tvb(at, (following or tvb:len()) - at):tvb()
        local summary = add_packet(root, packet, pinfo, pinfo.number .. ":" .. at)
        at, count, first = following, count + 1, first or summary
    end
    local most = 4
    local info = table.concat(first, ", ", 1, math.min(#first, most))
    if #first > most then info = info .. ", and " .. #first - most .. " more" end
    if count > 1 then info = info .. " (first of " .. count .. " packets)" end
    pinfo.cols.info = pinfo.src_port .. " → " .. pinfo.dst_port .. " " .. info
    return tvb:len()
end

-- Weft has no port of its own. A greeting or datagram is known by its magic, and a connection that
-- began before the capture by a packet that is exactly filled with frames.
local function is_weft(tvb)
    if tvb:len() < HEADER_SIZE then return false end
    local type = tvb(0, 1):uint()
    if not headers[type] then return packet_names[type] ~= nil and tvb:raw(2, 2) == "Wf" end
    local stop = end_of_frames(tvb, HEADER_SIZE)
    local another_follows = stop + 16 <= tvb:len() and tvb:raw(stop + 8, 8) == tvb:raw(8, 8)
    return type == DATA and tvb(1, 1):uint() < 8 and tvb(2, 2):uint() == 0 and stop > HEADER_SIZE
        and (stop == tvb:reported_len() or another_follows)
end

weft:register_heuristic("udp", function(tvb, pinfo, root)
    if not is_weft(tvb) then return false end
    pinfo.conversation = weft
    weft.dissector(tvb, pinfo, root)
    return true
end)
DissectorTable.get("udp.port"):add_for_decode_as(weft)
