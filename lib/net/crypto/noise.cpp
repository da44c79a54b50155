// SPDX-License-Identifier: BSD-3-Clause
#include "net/crypto/noise.hpp"

#include <string_view>

namespace weft::net {
namespace {

constexpr std::string_view protocol_name = "Noise_NNpsk0_25519_AESGCM_SHA256";
static_assert(protocol_name.size() == sizeof(Key), "a longer name would have to be hashed");

template <std::size_t Count>
std::array<Secret, Count> hkdf(const Key &chaining_key, Bytes material)
{
    const Secret extracted = hmac(chaining_key, material);
    std::array<Secret, Count> outputs = {hmac(extracted, wire::pack(std::uint8_t{1}))};
    for (std::size_t at = 1; at < Count; ++at) {
        const std::pair<Secret, std::uint8_t> input(outputs[at - 1],
                                                    static_cast<std::uint8_t>(at + 1));
        static_assert(sizeof input == sizeof(Key) + 1);
        outputs[at] = hmac(extracted, std::as_bytes(std::span(&input, 1)));
    }
    return outputs;
}

} // namespace

void Noise::Symmetric::mix_key(Bytes material)
{
    const auto outputs = hkdf<2>(chaining_key, material);
    chaining_key = outputs[0];
    key = outputs[1];
}

void Noise::Symmetric::mix_key_and_hash(Bytes material)
{
    const auto outputs = hkdf<3>(chaining_key, material);
    chaining_key = outputs[0];
    mix_hash(outputs[1]);
    key = outputs[2];
}

void Noise::Symmetric::mix_ephemeral(const Key &public_key)
{
    mix_hash(public_key);
    mix_key(public_key);
}

std::vector<std::byte> Noise::Symmetric::seal(const Key &public_key, Bytes payload)
{
    std::vector<std::byte> message(overhead + payload.size());
    std::byte *sealed = wire::Writer(message.data()).put(public_key).position();
    Cipher cipher;
    cipher.set_key(key);
    cipher.begin_sealing(0, hash);
    cipher.update(payload, sealed);
    wire::Writer(sealed + payload.size()).put(cipher.end_sealing());
    mix_hash(Bytes(message).subspan(sizeof public_key));
    return message;
}

bool Noise::Symmetric::open(Bytes sealed, MutableBytes payload)
{
    Cipher cipher;
    cipher.set_key(key);
    cipher.begin_opening(0, hash);
    cipher.update(sealed.first(payload.size()), payload.data());
    mix_hash(sealed);
    return cipher.end_opening(wire::load_once<wire::Tag>(&sealed[payload.size()]));
}

SessionKeys Noise::Symmetric::split() const
{
    const auto outputs = hkdf<2>(chaining_key, {});
    return {outputs[0], outputs[1]};
}

Noise::Noise(const Key &psk, Bytes prologue)
{
    std::memcpy(state_.hash.data(), protocol_name.data(), protocol_name.size());
    state_.chaining_key = state_.hash;
    state_.mix_hash(prologue);
    state_.mix_key_and_hash(psk);
}

std::vector<std::byte> Noise::write_first(const Secret &ephemeral, Bytes payload)
{
    const Key public_key = own_ephemeral_.emplace(ephemeral).public_key();
    state_.mix_ephemeral(public_key);
    return state_.seal(public_key, payload);
}

bool Noise::read_first(Bytes message, MutableBytes payload)
{
    if (message.size() != overhead + payload.size())
        return false;
    const auto public_key = wire::load_once<Key>(message.data());
    Symmetric next = state_;
    next.mix_ephemeral(public_key);
    if (!next.open(message.subspan(sizeof public_key), payload))
        return false;
    state_ = next;
    peers_ephemeral_ = public_key;
    return true;
}

std::optional<Noise::Reply> Noise::write_second(const Secret &ephemeral, Bytes payload) const
{
    const KeyPair pair(ephemeral);
    const Key public_key = pair.public_key();
    const std::optional<Secret> shared = pair.agree(peers_ephemeral_);
    if (!shared)
        return std::nullopt;
    Symmetric next = state_;
    next.mix_ephemeral(public_key);
    next.mix_key(*shared);
    std::vector<std::byte> message = next.seal(public_key, payload);
    const SessionKeys initiators = next.split();
    return Reply{std::move(message), {initiators.receive, initiators.send}};
}

std::optional<SessionKeys> Noise::read_second(Bytes message, MutableBytes payload) const
{
    if (!own_ephemeral_ || message.size() != overhead + payload.size())
        return std::nullopt;
    const auto public_key = wire::load_once<Key>(message.data());
    const std::optional<Secret> shared = own_ephemeral_->agree(public_key);
    if (!shared)
        return std::nullopt;
    Symmetric next = state_;
    next.mix_ephemeral(public_key);
    next.mix_key(*shared);
    if (!next.open(message.subspan(sizeof public_key), payload))
        return std::nullopt;
    return next.split();
}

} // namespace weft::net
