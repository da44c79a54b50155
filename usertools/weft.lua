-- SPDX-License-Identifier: BSD-3-Clause
-- Wireshark dissector for Weft's packets (lib/wire/packet.hpp), and the frames (frame.hpp) and RDMA
-- notices (rdma.hpp) inside them. See doc/telemetry.md.
local weft = Proto("weft", "Weft")

local DATAGRAM, DATA, ACK, PROBE, CLOSE, RESET = 0xd0, 0xe0, 0xe1, 0xe2, 0xe3, 0xe4
local CHECK, ECHO = 0xe5, 0xe6
local HELLO, JOIN, WELCOME, REFUSAL = 0xf0, 0xf2, 0xf3, 0xf4
local VERSION = 3
local HEADER_SIZE, TAG_SIZE, CHECKSUM_SIZE, CONTROL_SIZE, PIECE_SIZE = 16, 16, 4, 16, 496
local SHORTEST_PACKET = HEADER_SIZE + CONTROL_SIZE
local GREETING_SIZE, NOISE_MESSAGE_SIZE, PUBLIC_KEY_SIZE = 88, 352, 32
local ENCRYPTED, CHECKSUMMED, ALL_FLAGS, MAX_PATHS = 1, 2, 127, 16
local OFFER, JOINED, DECLINED = 1, 2, 4
local MAX_RAILS = 8

local packet_names = {
    [DATAGRAM] = "datagram",
    [DATA] = "data", [ACK] = "ack", [PROBE] = "probe", [CLOSE] = "close", [RESET] = "reset",
    [CHECK] = "check", [ECHO] = "echo",
    [HELLO] = "hello", [0xf1] = "challenge", [JOIN] = "join", [WELCOME] = "welcome",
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
local from, to = number("from", 2, "From endpoint"), number("to", 2, "To endpoint")
local packet_number = number("number", 4, "Packet number")
local auth_tag = bytes("auth_tag", TAG_SIZE, "Authentication tag")

local header = {
    packet_type,
    flags("flags", 1, "Flags", {
        { ENCRYPTED, "encrypted", "Encrypted" },
        { CHECKSUMMED, "checksummed", "Checksummed" },
        { 4, "ack_now", "Acknowledge now" },
        { 8, "has_gap", "The sender holds data beyond a gap" },
        { 16, "bulk", "Bulk data" },
        { 32, "overflowed", "The sender's port has dropped packets" },
        { 64, "spare_port", "From a source port that does not listen" },
    }),
    number("path", 1, "Path"), number("epoch", 1, "Key epoch"), packet_number, connection,
}

local function control_with(value)
    return {
        value, number("piece", 1, "Piece"), number("pieces", 1, "Pieces"),
        number("marks", 2, "ECN marks received"),
        number("next", 4, "Next sequence number expected"),
        number("largest", 4, "Largest packet number received"),
    }
end

local controls = {
    [DATA] = control_with(number("sequence", 4, "Sequence number")),
    [ACK] = control_with(number("probed", 4, "Longest probe answered")),
    [PROBE] = control_with(unused(4)),
    [CLOSE] = control_with(hex("farewell", 4, "An RDMA link's farewell")),
    [CHECK] = control_with(unused(4)),
    [ECHO] = control_with(unused(4)),
}
local reset_token = bytes("reset_token", TAG_SIZE, "Reset token")
local path_check = {
    number("sent_at", 8, "Sent at"), number("ip_version", 4, "Version of the list of addresses"),
    number("flow", 1, "Source port"), number("move", 1, "To a new address"),
    number("single_datagrams", 1, "Needs single datagrams"), unused(1),
    number("max_datagram", 4, "Longest datagram"), number("queue_depth", 4, "Queue depth"),
    reset_token,
}

local refusals = from_zero { "none", "version", "job_key", "no_endpoint", "link", "no_key" }
-- Every wire version has these.
local greeting = {
    packet_type, number("refusal", 1, "Refusal", refusals), magic, checksum, connection,
    hex("offered", 8, "The sender's connection"), hex("worker", 8, "The sender's worker"),
    number("oldest_version", 2, "Oldest version"), number("newest_version", 2, "Newest version"),
}
local rest_of_greeting = {
    unused(4), hex("asked_ip", 8, "The address that the request came to, folded"),
    number("port", 2, "Weft port"), from, to, unused(2), bytes("cookie", 16, "Cookie"),
    bytes("proof", TAG_SIZE, "Proof of the job key"),
}
local ephemeral = bytes("ephemeral", PUBLIC_KEY_SIZE, "Ephemeral public key")

local datagram_header = {
    packet_type, number("version", 1, "Version"), magic, packet_number,
    bytes("session", 12, "Session"), number("age_ms", 4, "Age of the session"),
    number("destination", 4, "Checksum of the destination"), number("ticket", 4, "Ticket"),
    from, to, auth_tag,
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
    [0] = "ok", [-4] = "resource", [-15] = "key", [-16] = "range", [-17] = "rights",
    [-18] = "alignment",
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
            { 8, "list", "Of a page list" },
        }),
        number("frame.op", 1, "An atomic's operator", operators),
        number("frame.element", 1, "An atomic's type", elements),
        region_serial, tail = payload,
    },
    { name = "access_data", tail = payload },
    { name = "fetched", tail = payload },
    { name = "answer", shown(number("frame.count", 4, "Accesses")), status, tail = payload },
    { name = "locate", key },
    {
        name = "located", hex("frame.base", 8, "Base"), length, hex("frame.rights", 4, "Rights"),
        region_serial, tail = description,
    },
    { name = "datagram", labelled = true, tail = payload },
    { name = "withdraw", labelled = true, id },
    { name = "abort", id },
    { name = "list", id, number("frame.is_answer", 8, "Is for a read") },
}

local function queue_notice(name)
    return {
        name = name,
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
        number("notice.rail", 1, "Card, or the last card"), unused(1),
    }
end

local notices = {
    queue_notice("offer"), { name = "joined" }, { name = "passed" },
    { name = "declined", tail = declare("notice.reason", ProtoField.string, "Reason") },
    queue_notice("lane_request"), queue_notice("lane_answer"),
    {
        name = "restart", shown(number("notice.received", 8, "Packets received")),
        hex("notice.secret", 4, "First packet number, or key"),
        shown(number("notice.queue", 4, "Queue pair")),
    },
    { name = "rejoined", shown(number("notice.restarts", 4, "Restarts heard")) }, { name = "rest" },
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
local ciphertext = declare("ciphertext", ProtoField.bytes, "Encrypted")
local tails = {
    [DATA] = declare("piece_bytes", ProtoField.bytes, "Piece of a packet"),
    [ACK] = declare("bitmap", ProtoField.bytes, "Bitmap of the packet numbers received"),
    [PROBE] = declare("padding", ProtoField.bytes, "Padding"),
    [CHECK] = declare("addresses", ProtoField.bytes, "List of addresses"),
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

-- The checksum is at `place`, and covers all other bytes.
local function checksum_holds(packet, place)
    local whole = packet:raw()
    local text, crc = whole:sub(1, place) .. whole:sub(place + CHECKSUM_SIZE + 1), -1
    for at = 1, #text do
        crc = bit.bxor(crc_table[bit.band(bit.bxor(crc, text:byte(at)), 0xff)], bit.rshift(crc, 8))
    end
    return bit.bnot(crc) == packet(place, CHECKSUM_SIZE):le_int()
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
    if tail > stop or (layout.name == "unknown" and kind == frame_family) then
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

-- The Offer that says whether a side has an RDMA link is always encrypted. So this goes by the
-- connection's first record: a well-formed notice that offers a queue pair, joins or declines.
local function starts_with_notice(tvb, at)
    local text = tvb:raw(at)
    if text:sub(1, 4) == string.char(JOINED, 0, 0, 0) then return true end
    if text:byte(1) == DECLINED then
        local size = #text >= 4 and tvb(at + 2, 2):le_uint() or 0
        return text:byte(2) == 0 and size > 0 and text:sub(5, 4 + size):find("^[ -~]+$") ~= nil
    end
    if #text < 44 or text:sub(1, 4) ~= string.char(OFFER, 0, 40, 0) then return false end
    local fabric, mtu, _, abilities, rail, zero = text:byte(39, 44)
    return fabric >= 1 and fabric <= 3 and mtu <= 5 and abilities <= 3
        and rail < MAX_RAILS and zero == 0
end

-- Between two RDMA links a connection carries notices, and frames only after one that declines.
local function first_family(receiver, sequence)
    local declined = declined_in[receiver]
    local is_later = declined and (declined - sequence) % 2 ^ 32 >= 2 ^ 31
    return negotiates[receiver] and not is_later and notice_family or frame_family
end

local function add_records(tree, tvb, at, data_packet, summary)
    local receiver, sequence = data_packet.receiver, data_packet.sequence
    if negotiates[receiver] == nil and at < tvb:len() then
        negotiates[receiver] = starts_with_notice(tvb, at)
    end
    local kind = first_family(receiver, sequence)
    while at and at < tvb:len() do
        local declines = kind == notice_family and tvb(at, 1):uint() == DECLINED
        at = add_record(tree, tvb, at, kind, summary)
        if declines then declined_in[receiver], kind = sequence, frame_family end
    end
end

-- The frames of a packet that was cut are shown with the piece that completes it.
local function add_piece(tree, packet, body, data_packet, summary)
    local piece, count = data_packet.piece, data_packet.pieces
    summary[#summary + 1] = "piece " .. piece + 1 .. " of " .. count
    if packet:len() == body or left_out > 0 then return end
    tree:add(tails[DATA], packet(body))
    local name = data_packet.receiver .. data_packet.sequence
    local held = pieces_of[name] or {}
    pieces_of[name] = held
    held[piece] = held[piece] or packet:bytes(body)
    local whole = ByteArray.new()
    for index = 0, count - 1 do
        if not held[index] then return end
        whole:append(held[index])
    end
    held.completed_at = held.completed_at or data_packet.place
    if held.completed_at == data_packet.place then
        add_records(tree, whole:tvb("Weft packet"), 0, data_packet, summary)
    end
end

-- Its Control is at `control`.
local function add_data(tree, packet, control, pinfo, place, summary)
    local data_packet = {
        receiver = packet:raw(8, 8), sequence = packet(control, 4):le_uint(), place = place,
        piece = packet(control + 4, 1):uint(), pieces = packet(control + 5, 1):uint(),
    }
    local name = data_packet.receiver .. packet:raw(control, 5)
    local first = first_sent[name] or { frame = pinfo.number, number = packet:raw(2, 6) }
    first_sent[name] = first
    summary[1] = summary[1] .. " seq=" .. data_packet.sequence
    -- One with the same path and packet number was only captured twice.
    if first.number ~= packet:raw(2, 6) then
        tree:add(repeats, first.frame):set_generated():add_proto_expert_info(experts.retransmission)
        summary[1] = summary[1] .. " [retransmission]"
    end
    local add = data_packet.pieces ~= 0 and add_piece or add_records
    add(tree, packet, control + CONTROL_SIZE, data_packet, summary)
end

local function has_header(type) return controls[type] ~= nil or type == RESET end

local function has_flag(tvb, at, flag) return bit.band(tvb(at + 1, 1):uint(), flag) ~= 0 end

-- How far into the packet at `at` its Control is.
local function control_offset(tvb, at)
    if has_flag(tvb, at, ENCRYPTED) then return HEADER_SIZE + TAG_SIZE end
    return HEADER_SIZE + (has_flag(tvb, at, CHECKSUMMED) and CHECKSUM_SIZE or 0)
end

-- Marks a packet that is shorter than `size`. True if that much of it was captured.
local function has_room(tree, packet, size)
    if packet:len() + left_out < size then tree:add_proto_expert_info(experts.malformed) end
    return packet:len() >= size
end

local function is_undamaged(tree, packet, place, summary)
    if left_out > 0 or checksum_holds(packet, place) then return true end
    tree:add_proto_expert_info(experts.bad_checksum)
    summary[1] = summary[1] .. " [wrong checksum]"
    return false
end

local function add_ciphertext(tree, packet, at, summary)
    if at < packet:len() then tree:add(ciphertext, packet(at)) end
    summary[#summary + 1] = "encrypted bytes=" .. packet:len() + left_out - at
end

local function add_greeting(tree, packet, summary)
    local type, rest = packet(0, 1):uint(), size_of(greeting)
    add_fields(tree, packet, 0, greeting)
    has_room(tree, packet, GREETING_SIZE)
    if packet:len() < rest or packet:len() + left_out < GREETING_SIZE then return end
    local is_known = packet(32, 2):le_uint() <= VERSION and VERSION <= packet(34, 2):le_uint()
    if is_known then add_fields(tree, packet, rest, rest_of_greeting) end
    if not is_undamaged(tree, packet, 4, summary) then return end
    if type == REFUSAL then
        tree:add_proto_expert_info(experts.refused)
        summary[2] = refusals[packet(1, 1):uint()]
    elseif not is_known then
        summary[2] = "wire version " .. packet(34, 2):le_uint()
    elseif (type == JOIN or type == WELCOME)
        and has_room(tree, packet, GREETING_SIZE + PUBLIC_KEY_SIZE) then
        local offer = add_fields(tree, packet, GREETING_SIZE, { ephemeral })
        add_ciphertext(tree, packet, offer, summary)
    end
end

local function add_connected(tree, packet, pinfo, place, summary)
    local type = packet(0, 1):uint()
    add_fields(tree, packet, 0, header)
    if not has_room(tree, packet, SHORTEST_PACKET) then return end
    if type == RESET then return add_fields(tree, packet, HEADER_SIZE, { reset_token }) end
    local control = control_offset(packet, 0)
    local body = control + CONTROL_SIZE
    if has_flag(packet, 0, ENCRYPTED) then
        add_fields(tree, packet, HEADER_SIZE, { auth_tag })
        summary[1] = summary[1] .. " number=" .. packet(4, 4):le_uint()
        has_room(tree, packet, body)
        return add_ciphertext(tree, packet, control, summary)
    end
    if not has_room(tree, packet, body) then return end
    local has_checksum = has_flag(packet, 0, CHECKSUMMED)
    if has_checksum then add_fields(tree, packet, HEADER_SIZE, { checksum }) end
    add_fields(tree, packet, control, controls[type])
    if has_checksum and not is_undamaged(tree, packet, HEADER_SIZE, summary) then return end
    if type == DATA then return add_data(tree, packet, control, pinfo, place, summary) end
    summary[1] = summary[1] .. " next=" .. packet(control + 8, 4):le_uint()
    if type >= CHECK then
        if not has_room(tree, packet, body + size_of(path_check)) then return end
        body = add_fields(tree, packet, body, path_check)
    end
    if tails[type] and packet:len() > body then tree:add(tails[type], packet(body)) end
end

-- Adds one packet, which is `place` in the capture, and returns the parts of its summary.
local function add_packet(root, packet, pinfo, place)
    local type = packet(0, 1):uint()
    local summary = { packet_names[type] or "unknown" }
    local tree = root:add(weft, packet()):append_text(", " .. summary[1])
    if not packet_names[type] then
        tree:add_proto_expert_info(experts.malformed)
    elseif has_header(type) then
        add_connected(tree, packet, pinfo, place, summary)
    elseif type ~= DATAGRAM then
        add_greeting(tree, packet, summary)
    else
        local body = add_fields(tree, packet, 0, datagram_header)
        if has_room(tree, packet, size_of(datagram_header)) then
            add_ciphertext(tree, packet, body, summary)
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
    if at + 2 * SHORTEST_PACKET > tvb:len() then return nil end
    local type, start = tvb(at, 1):uint(), nil
    if type == JOIN or type == WELCOME then
        start = at + GREETING_SIZE + NOISE_MESSAGE_SIZE
    elseif type >= HELLO then
        start = at + GREETING_SIZE
    elseif type == DATA and not has_flag(tvb, at, ENCRYPTED) then
        local control = at + control_offset(tvb, at)
        local piece, pieces = tvb(control + 4, 1):uint(), tvb(control + 5, 1):uint()
        local body = control + CONTROL_SIZE
        start = pieces == 0 and end_of_frames(tvb, body) or piece + 1 < pieces and body + PIECE_SIZE
    end
    -- Nothing gives this one's length, but the next has the same connection or session.
    if not start then
        local found = tvb:raw(at + SHORTEST_PACKET + 8):find(tvb:raw(at + 8, 8), 1, true)
        start = found and at + SHORTEST_PACKET + found - 1
    end
    if start and start + SHORTEST_PACKET <= tvb:len() and packet_names[tvb(start, 1):uint()] then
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

-- Weft has no port of its own. A greeting or datagram is known by its magic. A connection that
-- began before the capture is known by a data packet that is exactly filled with frames, or by an
-- encrypted one with a likely header: the low 24 bits of a connection's id are a small index.
local function is_weft(tvb)
    if tvb:len() < SHORTEST_PACKET then return false end
    local type = tvb(0, 1):uint()
    if not has_header(type) then return packet_names[type] ~= nil and tvb:raw(2, 2) == "Wf" end
    -- A check is the first packet from a further source port, or on a further path.
    if type == CHECK then
        return tvb:reported_len() == control_offset(tvb, 0) + CONTROL_SIZE + size_of(path_check)
    end
    if type ~= DATA or tvb(1, 1):uint() > ALL_FLAGS or tvb(2, 1):uint() >= MAX_PATHS then
        return false
    end
    local body = control_offset(tvb, 0) + CONTROL_SIZE
    if has_flag(tvb, 0, ENCRYPTED) then
        return not has_flag(tvb, 0, CHECKSUMMED) and tvb:reported_len() > body
            and tvb(10, 1):uint() == 0
    end
    local stop = end_of_frames(tvb, body)
    local another_follows = stop + 16 <= tvb:len() and tvb:raw(stop + 8, 8) == tvb:raw(8, 8)
    return stop > body and (stop == tvb:reported_len() or another_follows)
end

weft:register_heuristic("udp", function(tvb, pinfo, root)
    if not is_weft(tvb) then return false end
    pinfo.conversation = weft
    weft.dissector(tvb, pinfo, root)
    return true
end)
DissectorTable.get("udp.port"):add_for_decode_as(weft)
