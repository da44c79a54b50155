// SPDX-License-Identifier: BSD-3-Clause
// The handshake Noise_NNpsk0_25519_AESGCM_SHA256, of revision 34 of the Noise Protocol Framework:
//
//     -> psk, e
//     <- e, ee
#pragma once

#include "net/crypto/primitives.hpp"

#include <vector>

namespace weft::net {

struct SessionKeys {
    Secret send;
    Secret receive;
};

/// One side's state. A message that it refuses leaves it unchanged.
class Noise {
public:
    /// What a message adds to its payload.
    static constexpr std::size_t overhead = sizeof(Key) + sizeof(wire::Tag);

    Noise(const Key &psk, Bytes prologue);

    // The initiator's steps.
    std::vector<std::byte> write_first(const Secret &ephemeral, Bytes payload);
    /// `payload` is `overhead` shorter than the message. Empty if that is not authentic.
    std::optional<SessionKeys> read_second(Bytes message, MutableBytes payload) const;

    // The responder's steps.
    bool read_first(Bytes message, MutableBytes payload);
    struct Reply {
        std::vector<std::byte> message;
        SessionKeys keys;
    };
    /// Empty if the initiator's public key is unusable.
    std::optional<Reply> write_second(const Secret &ephemeral, Bytes payload) const;

private:
    /// The specification's SymmetricState. Here each key seals one payload at most.
    struct Symmetric {
        void mix_hash(Bytes data) { hash = sha256(hash, data); }
        void mix_key(Bytes material);
        void mix_key_and_hash(Bytes material);
        /// The token "e", which also mixes the key in a handshake that has a "psk".
        void mix_ephemeral(const Key &public_key);
        /// Returns the public key, followed by the sealed payload.
        std::vector<std::byte> seal(const Key &public_key, Bytes payload);
        bool open(Bytes sealed, MutableBytes payload);
        /// The initiator's keys.
        SessionKeys split() const;

        Secret chaining_key;
        Secret key;
        Key hash{};
    };

    Symmetric state_;
    std::optional<KeyPair> own_ephemeral_;
    Key peers_ephemeral_{};
};

} // namespace weft::net
