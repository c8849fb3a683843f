// The emulated devices. A process has one to itself, unless the environment lists some, which the host then shares.
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

namespace emulator {

constexpr size_t device_bytes = size_t(4) << 30;

inline const char* listed_devices() {
    const char* const variables[] = {"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"};
    for (const char* variable : variables)
        if (const char* list = getenv(variable); list && *list) return list;
    return "";
}

inline int device_count() {
    int count = 1;
    for (const char* at = listed_devices(); *at; ++at) count += *at == ',';
    return count;
}

// Empty for a device that no other process can use.
inline void bus_of(int device, char* bus, int size) {
    const char* entry = listed_devices();
    while (device--) entry = strchr(entry, ',') + 1;
    snprintf(bus, size, "%s%.*s", *entry ? "emulator:" : "", int(strcspn(entry, ",")), entry);
}

}  // namespace emulator
