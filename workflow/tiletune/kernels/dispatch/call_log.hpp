// Adds each call to a shape file. A line is one write to the end of it, so threads and processes can share the file.
#pragma once

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "dispatch/dispatcher.hpp"

namespace tiletune::dispatch {

class CallLog {
public:
    // Another process may be starting the file at this moment, so each writes a header. Readers skip the repeats.
    bool open(const char* path) {
        file_ = ::open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        return append("m,n,k,batch,dtype,layout,alignment,beta,match,kernel\n");
    }

    bool is_open() const { return file_ >= 0; }

    void add(const Reading* call, const char* match, const tiletune_launcher* launcher) const {
        char line[512] = "# a call that the library has no kernel for\n";
        if (call) {
            const Key& key = call->key;
            const Variant& variant = catalog().variants[call->variant];
            snprintf(line, sizeof line, "%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 ",%s,%s,%d,%d,%s,%.300s\n",
                     key[Key::m], key[Key::n], key[Key::k], key[Key::batch], variant.dtype, variant.layout,
                     int(key[Key::alignment]), !key[Key::beta_zero], match, launcher ? launcher->name : "");
        }
        append(line);
    }

private:
    bool append(const char* line) const { return is_open() && write(file_, line, strlen(line)) > 0; }

    int file_ = -1;
};

}  // namespace tiletune::dispatch
