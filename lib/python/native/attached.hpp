// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "endpoint.hpp"

namespace weft::python {

/// The user's handle for an Attachment, which closes with it or with the endpoint.
template <typename Kind>
class Attached {
public:
    Attached(Endpoint &owner, const std::shared_ptr<Kind> &attachment)
        : endpoint(owner), owner_(nb::borrow(owner.object)), attachment_(attachment)
    {
        endpoint.attach(attachment);
    }
    Attached(Attached &&) = default;

    ~Attached()
    {
        if (const std::shared_ptr<Kind> open = attachment_.lock())
            endpoint.detach_or_warn(open);
    }

    /// Null once closing has begun. It is valid until Python code runs.
    Kind *get() const
    {
        const std::shared_ptr<Kind> open = attachment_.lock();
        return open && !open->is_closing && endpoint.is_open() ? open.get() : nullptr;
    }

    void close()
    {
        if (const std::shared_ptr<Kind> open = attachment_.lock())
            endpoint.detach(open);
    }

    Endpoint &endpoint;

private:
    nb::object owner_;
    std::weak_ptr<Kind> attachment_;
};

} // namespace weft::python
