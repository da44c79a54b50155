// SPDX-License-Identifier: BSD-3-Clause
// A key-value store that its clients work on by remote memory alone:
//     weft-kv serve 127.0.0.1:7400 &
//     weft-kv put 127.0.0.1:7400 colour blue
//     weft-kv get 127.0.0.1:7400 colour
// The server only hands out its region's key. Records are never changed, and each becomes part of
// its bucket's list by one compare-and-swap, so a client that dies half-way harms no other.
#include <weft/weft.hpp>

#include <cstddef>
#include <cstring>
#include <iostream>
#include <stdexcept>
#include <utility>

namespace {

struct Record {
    std::uint64_t older; // The offset of the bucket's next record, or 0.
    char name[56];
    char value[192];
};

struct Store {
    std::uint64_t taken; // Records.
    std::uint64_t newest[1024];
    Record records[1 << 16];
};

template <typename T>
T check(weft::Result<T> result)
{
    if (!result)
        throw std::runtime_error(result.error().message);
    return std::move(*result);
}

void check(weft::Posted posted)
{
    if (!posted)
        throw std::runtime_error(posted.error().message);
}

[[noreturn]] void serve(weft::Runtime &runtime, const std::string &address)
{
    // Clients on this host reach the pool without our help. Others are served as we wait.
    const auto memory = check(runtime.allocate(sizeof(Store)));
    std::memset(memory.bytes().data(), 0, offsetof(Store, records));
    auto endpoint = check(runtime.open_endpoint({.listen = address}));
    const auto region = check(endpoint.open_region(memory.bytes()));
    const weft::Key key = region.key();
    std::cerr << "listening on " << weft::to_string(endpoint.address()) << '\n';

    check(endpoint.recv(std::span<char>()));
    for (weft::Completion room[1];;) {
        const weft::Completion &done = endpoint.wait(room).front();
        if (!done.is_recv())
            continue;
        // A client that has gone by now needs no answer.
        (void)endpoint.send(done.other(), std::span(&key, 1));
        check(endpoint.recv(std::span<char>()));
    }
}

class Client {
public:
    Client(weft::Runtime &runtime, const std::string &address)
        : runtime_(runtime), endpoint_(check(runtime.open_endpoint()))
    {
        store_.peer = check(runtime.add_peer(address));
        finish(endpoint_.send(store_.peer, std::span<char>()));
        finish(endpoint_.recv(std::span(&store_.key, 1), {.from = store_.peer}));
    }

    void put(const std::string &name, const std::string &value)
    {
        Record record{};
        if (name.size() >= sizeof record.name || value.size() >= sizeof record.value)
            throw std::runtime_error("a name has 55 bytes at most, and a value 191");
        name.copy(record.name, name.size());
        value.copy(record.value, value.size());

        const std::uint64_t number = atomic(store_ + offsetof(Store, taken), WEFT_OP_SUM, 1);
        if (number >= std::extent_v<decltype(Store::records)>)
            throw std::runtime_error("the store is full; start it again");
        const std::uint64_t offset = offsetof(Store, records) + number * sizeof record;
        for (;;) {
            check(endpoint_.write(store_ + offset, std::span(&record, 1),
                                  {.flags = WEFT_INJECT | WEFT_QUIET}));
            const std::uint64_t newest =
                atomic(bucket(name), WEFT_OP_SWAP_IF_EQ, offset, record.older);
            if (std::exchange(record.older, newest) == newest)
                return;
        }
    }

    std::string get(const std::string &name)
    {
        Record record{};
        for (std::uint64_t offset = atomic(bucket(name), WEFT_OP_LOAD); offset != 0;
             offset = record.older) {
            finish(endpoint_.read(store_ + offset, std::span(&record, 1)));
            if (name == text(record.name))
                return text(record.value);
        }
        throw std::runtime_error("the store has no such name");
    }

private:
    static std::string text(std::span<const char> field)
    {
        return {field.data(), strnlen(field.data(), field.size())};
    }

    weft::Remote bucket(const std::string &name) const
    {
        std::size_t hash = 0;
        for (const char letter : name)
            hash = hash * 31 + static_cast<unsigned char>(letter);
        return store_ + (offsetof(Store, newest) +
                         hash % std::extent_v<decltype(Store::newest)> * sizeof(std::uint64_t));
    }

    /// Returns the old value. The fence puts it after the write of a record.
    std::uint64_t atomic(const weft::Remote &word, weft::Operator op, std::uint64_t operand = 0,
                         std::uint64_t compare = 0)
    {
        std::uint64_t old = 0;
        finish(endpoint_.atomic<std::uint64_t>(word, op, {&operand, &compare, &old},
                                               {.flags = WEFT_FENCE}));
        return old;
    }

    void finish(weft::Posted posted)
    {
        check(posted);
        weft::Completion room[1];
        if (const weft::Completion &done = endpoint_.wait(room).front(); !done.ok())
            throw std::runtime_error(runtime_.explain(done));
    }

    weft::Runtime &runtime_;
    weft::Endpoint endpoint_;
    weft::Remote store_{};
};

} // namespace

int main(int argc, char **argv)
try {
    auto runtime = check(weft::Runtime::start(argc, argv));
    const std::string verb = argc > 1 ? argv[1] : "";
    if (verb == "serve" && argc == 3)
        serve(runtime, argv[2]);
    else if (verb == "put" && argc == 5)
        Client(runtime, argv[2]).put(argv[3], argv[4]);
    else if (verb == "get" && argc == 4)
        std::cout << Client(runtime, argv[2]).get(argv[3]) << '\n';
    else
        throw std::runtime_error("usage: weft-kv [EAL options --] serve HOST:PORT | put HOST:PORT "
                                 "NAME VALUE | get HOST:PORT NAME");
} catch (const std::exception &error) {
    std::cerr << "weft-kv: " << error.what() << '\n';
    return 1;
}
